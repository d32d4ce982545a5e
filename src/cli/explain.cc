#include <fmt/ranges.h>

#include <map>

#include "cli/commands.h"
#include "cli/json.h"
#include "cli/text.h"

namespace glowplug::cli {
namespace {

void print_json(Json report, const Explanation& explanation) {
  report["nodes"] = Json::array();
  for (const Explanation::Placement& placement : explanation.nodes) {
    Json node = to_json(placement.node);
    node["device"] = placement.device;
    node["reason"] = placement.reason;
    report["nodes"].push_back(std::move(node));
  }
  report["segments"] = Json::array();
  for (const Explanation::Segment& segment : explanation.segments) {
    Json kernels = Json::array();
    for (const KernelInfo& kernel : segment.kernels) kernels.push_back(to_json(kernel));
    report["segments"].push_back(
        {{"device", segment.device}, {"assumptions", segment.assumptions}, {"kernels", kernels}});
  }
  fmt::print("{}", to_text(report));
}

void print_nodes(const std::vector<Explanation::Placement>& placements) {
  std::vector<Row> rows{{"node", "operator", "runs on", "why"}};
  for (const auto& [node, device, reason] : placements) rows.push_back({node.name, node.op_type, device, reason});
  print_table(rows, "llll");
}

void print_segment(const Explanation::Segment& segment, size_t number) {
  fmt::print("\nSegment {}, on the {}\n", number, segment.device);
  if (!segment.assumptions.empty()) fmt::print("Assumes {}\n", fmt::join(segment.assumptions, "; "));
  std::vector<Row> rows{{"#", "kernel", "tactic", "nodes"}};
  for (const KernelInfo& kernel : segment.kernels) {
    rows.push_back({fmt::to_string(rows.size()), kernel.summary, kernel.tactic, describe(kernel.origins)});
  }
  print_table(rows, "rlll");
}

void print_totals(std::vector<Row> rows, const Explanation& explanation) {
  std::map<std::string, int> nodes_by_device;
  for (const Explanation::Placement& placement : explanation.nodes) ++nodes_by_device[placement.device];
  std::string nodes = fmt::to_string(explanation.nodes.size());
  for (const auto& [device, count] : nodes_by_device) nodes += fmt::format(", {} {}", count, device);
  size_t kernels = 0;
  for (const Explanation::Segment& segment : explanation.segments) kernels += segment.kernels.size();
  rows.push_back({"nodes", nodes});
  rows.push_back({"segments", fmt::to_string(explanation.segments.size())});
  rows.push_back({"kernels", fmt::to_string(kernels)});
  fmt::print("\n");
  print_table(rows, "ll");
}

}  // namespace

void explain(const ModelRequest& request, bool json) {
  const Session session = Session::from_file(request.model, request.options);
  const Feeds feeds = complete_feeds(session.inputs(), request.inputs);
  const Explanation explanation = session.explain(feeds);
  if (json) {
    print_json(call_json(session, feeds), explanation);
    return;
  }
  print_nodes(explanation.nodes);
  for (size_t i = 0; i < explanation.segments.size(); ++i) print_segment(explanation.segments[i], i + 1);
  print_totals(call_rows(session, feeds), explanation);
}

}  // namespace glowplug::cli
