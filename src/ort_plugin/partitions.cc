#include "ort_plugin/partitions.h"

#include <algorithm>
#include <unordered_map>

#include "core/log.h"
#include "ort_plugin/context_nodes.h"
#include "ort_plugin/graph_export.h"

namespace glowplug::ort_plugin {
namespace {

bool is_excluded(Ort::ConstNode node, const Options& options) {
  const auto lists = [](const std::vector<std::string>& names, const std::string& name) {
    return std::ranges::contains(names, name);
  };
  const std::string op_type = node.GetOperatorType();
  return lists(options.op_types_to_exclude, op_type) ||
         lists(options.op_types_to_exclude, node.GetDomain() + "." + op_type) ||
         lists(options.nodes_to_exclude, node.GetName());
}

std::vector<bool> claims(Ort::ConstGraph graph, const std::vector<Ort::ConstNode>& nodes, const Options& options) {
  std::vector<bool> claimed;
  for (std::optional<std::string>& reason : refusals(graph, nodes)) {
    const Ort::ConstNode node = nodes[claimed.size()];
    if (is_excluded(node, options)) reason = "the options exclude it";
    if (!node.GetEpName().empty()) reason = node.GetEpName() + " has it";
    if (reason && !is_context_node(node))
      log(LogLevel::kInfo,
          fmt::format("{} '{}' is left to ONNX Runtime: {}", node.GetOperatorType(), node.GetName(), *reason));
    claimed.push_back(!reason);
  }
  return claimed;
}

}  // namespace

// A value's stage is the most times that a path to it passes from a claimed node to another.
std::vector<std::vector<const OrtNode*>> choose_partitions(Ort::ConstGraph graph, const Options& options) {
  struct Source {
    size_t stage;
    bool is_claimed;
  };
  const std::vector<Ort::ConstNode> nodes = graph.GetNodes();  // producers first
  const std::vector<bool> claimed = claims(graph, nodes, options);
  std::unordered_map<std::string, Source> sources;
  std::vector<std::vector<const OrtNode*>> groups;
  for (size_t i = 0; i < nodes.size(); ++i) {
    std::vector<Ort::ConstValueInfo> reads = nodes[i].GetInputs();
    reads.append_range(nodes[i].GetImplicitInputs());
    size_t stage = 0;
    for (const auto& value : reads) {
      const auto source = value == nullptr ? sources.end() : sources.find(value.GetName());
      if (source != sources.end())
        stage = std::max(stage, source->second.stage + (source->second.is_claimed && !claimed[i]));
    }
    for (const auto& value : nodes[i].GetOutputs()) {
      if (value != nullptr) sources[value.GetName()] = {stage, claimed[i]};
    }
    groups.resize(std::max(groups.size(), stage + 1));
    if (claimed[i]) groups[stage].push_back(nodes[i]);
  }
  std::erase_if(groups, [&](const auto& group) { return std::ssize(group) < std::max(options.min_subgraph_size, 1); });
  for (const Ort::ConstNode& node : nodes) {
    if (is_context_node(node)) groups.push_back({node});
  }
  return groups;
}

}  // namespace glowplug::ort_plugin
