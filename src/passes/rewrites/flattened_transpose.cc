// Merging axes, transposing, and splitting them again is one transpose. Unlike the merge, that never needs a copy.
#include "passes/rewrites/rules.h"

namespace glowplug::passes {
namespace {

using ir::Value;

// For each axis of `merged`, the run of axes of `shape` that it is made of.
std::optional<std::vector<std::vector<int>>> merged_runs(const Shape& shape, const Shape& merged) {
  std::vector<std::vector<int>> runs(merged.size());
  int axis = 0;
  for (size_t i = 0; i < merged.size(); ++i) {
    Dim size = 1;
    for (; size != merged[i] && axis < shape.size(); ++axis) {
      size = size * shape[axis];
      runs[i].push_back(axis);
    }
    if (size != merged[i]) return {};
  }
  for (; !runs.empty() && axis < shape.size() && shape[axis] == 1; ++axis) runs.back().push_back(axis);
  return axis == shape.size() ? std::optional(runs) : std::nullopt;
}

}  // namespace

Value unflatten_transpose(Rewriter& rewriter, Value node) {
  if (!node->is<ir::Reshape>() || !node->operands[0]->is<ir::Transpose>()) return nullptr;
  Value transpose = node->operands[0];
  Value merged = transpose->operands[0];
  if (!merged->is<ir::Reshape>()) return nullptr;
  Value source = merged->operands[0];
  const auto runs = merged_runs(source->shape, merged->shape);
  if (!runs) return nullptr;
  std::vector<int> order;
  for (const int axis : transpose->as<ir::Transpose>()->order) order.append_range((*runs)[axis]);
  rewriter.absorb({node}, {source});
  return rewriter.builder().reshape(rewriter.builder().transpose(rewriter[source], order), node->shape);
}

}  // namespace glowplug::passes
