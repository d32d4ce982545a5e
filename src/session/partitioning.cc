#include "session/partitioning.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/log.h"
#include "onnx/registry.h"

namespace glowplug::session {

Partitioning::Partitioning(const importer::Model& model, const Options& options) : options_(options) {
  if (options.op_types_to_exclude.empty() && options.nodes_to_exclude.empty()) return;
  std::unordered_set<std::string> node_names;
  add_graph(model.graph, nullptr, node_names);
  for (const std::string& name : options.nodes_to_exclude) {
    if (node_names.contains(name)) continue;
    log(LogLevel::kWarning,
        fmt::format("nodes_to_exclude names '{}', but no node with that name computes anything", name));
  }
  for (const std::string& name : options.op_types_to_exclude) {
    const auto is_it = [&](const auto& entry) { return entry.first == name || entry.first.ends_with("." + name); };
    if (std::ranges::none_of(importer::registry().operators(), is_it)) {
      log(LogLevel::kWarning, fmt::format("op_types_to_exclude names '{}', which is not an operator", name));
    }
  }
}

void Partitioning::add_graph(const importer::Graph& graph, const ir::Origin* excluded_owner,
                             std::unordered_set<std::string>& node_names) {
  for (const importer::Node& node : graph.nodes) {
    const ir::Origin* origin = node.origin.get();
    node_names.insert(origin->name);
    std::string reason;
    if (std::ranges::contains(options_.op_types_to_exclude, origin->op_type)) {
      reason = "its type is in op_types_to_exclude";
    } else if (std::ranges::contains(options_.nodes_to_exclude, origin->name)) {
      reason = "it is in nodes_to_exclude";
    } else if (excluded_owner != nullptr) {
      reason = fmt::format("it is inside {}, which is excluded", excluded_owner->describe());
    }
    if (!reason.empty()) exclusions_.emplace(origin, Exclusion{options_.excluded_device, reason});
    for (const importer::Graph* body : node.subgraphs())
      add_graph(*body, reason.empty() ? nullptr : origin, node_names);
  }
}

std::optional<Partitioning::Exclusion> Partitioning::exclusion_of(const ir::Origin& node) const {
  const std::scoped_lock lock(mutex_);
  const auto found = exclusions_.find(&node);
  return found == exclusions_.end() ? std::nullopt : std::optional(found->second);
}

void Partitioning::exclude(const BuildFailure& failure) {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> names;
  for (const auto& origin : failure.origins) {
    Exclusion& exclusion = exclusions_[origin.get()];
    if (exclusion.device != Device::kCpu) names.push_back(origin->describe());
    exclusion = {Device::kCpu, "its kernel did not build"};
  }
  if (names.empty()) return;
  log(LogLevel::kWarning, fmt::format("falling back to the CPU for {}: {}", fmt::join(names, ", "), failure.what()));
}

void Partitioning::fall_back(const ir::Origin& node, std::string_view reason) {
  if (options_.strict) {
    fail(ErrorKind::kUnsupported, "{} would run on the CPU, which the option strict forbids: {}", node.describe(),
         reason);
  }
  const std::scoped_lock lock(mutex_);
  fallbacks_.insert(&node);
}

size_t Partitioning::fallbacks() const {
  const std::scoped_lock lock(mutex_);
  return fallbacks_.size();
}

}  // namespace glowplug::session
