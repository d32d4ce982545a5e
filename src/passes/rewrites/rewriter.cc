#include "passes/rewrites/rewriter.h"

#include <algorithm>
#include <unordered_set>

namespace glowplug::passes {

using ir::Value;

std::vector<int> count_uses(const ir::Graph& graph) {
  std::vector<int> uses(graph.nodes.size());
  for (Value output : graph.outputs) ++uses[output->id];
  for (const auto& node : graph.nodes) {
    for (Value operand : node->operands) ++uses[operand->id];
  }
  return uses;
}

Rewriter::Rewriter(const ir::Graph& graph, Assumptions& assumptions)
    : builder_(assumptions), uses_(count_uses(graph)), replacements_(graph.nodes.size()) {}

void Rewriter::absorb(std::vector<Value> roots, const std::vector<Value>& leaves) {
  std::unordered_set<Value> seen(leaves.begin(), leaves.end());
  ir::Origins origins;
  for (size_t i = 0; i < roots.size(); ++i) {
    ir::merge_origins(origins, roots[i]->origins);
    for (Value operand : roots[i]->operands) {
      const bool is_fixed = operand->is_constant || ir::without_broadcast(operand)->is_constant;
      if (!is_fixed && seen.insert(operand).second) roots.push_back(operand);
    }
  }
  builder_.set_origins(std::move(origins));
}

Value Rewriter::replace(Value old, const std::vector<Rule>& rules) {
  builder_.set_origins(old->origins);
  for (const Rule& rule : rules) {
    if (Value replacement = rule(*this, old)) return replacement;
  }
  std::vector<Value> operands;
  bool changed = false;
  for (Value operand : old->operands) {
    operands.push_back((*this)[operand]);
    changed = changed || operands.back()->fingerprint != operand->fingerprint;
  }
  return changed ? builder_.rebuild(*old, std::move(operands)) : builder_.copy(*old, std::move(operands));
}

ir::Graph rewrite(const ir::Graph& graph, Assumptions& assumptions, const std::vector<Rule>& rules) {
  Rewriter rewriter(graph, assumptions);
  for (const auto& node : graph.nodes) {
    if (node->is_constant) rewriter.replacements_[node->id] = rewriter.replace(node.get(), {});
  }
  for (const auto& node : graph.nodes) {
    if (!node->is_constant) rewriter.replacements_[node->id] = rewriter.replace(node.get(), rules);
  }
  std::vector<Value> outputs(graph.outputs.size());
  std::ranges::transform(graph.outputs, outputs.begin(), [&](Value output) { return rewriter[output]; });
  return std::move(rewriter.builder_).finish(std::move(outputs));
}

}  // namespace glowplug::passes
