// Where a model keeps one token of a sequence, the products and norms that lead to it are done for that token alone.
#include <algorithm>

#include "ir/row_axes.h"
#include "passes/rewrites/rules.h"

namespace glowplug::passes {
namespace {

using ir::Value;
using OperandAxes = std::vector<std::optional<int>>;

struct Band {
  int axis;
  Dim start;
  Dim size;
  bool operator==(const Band&) const = default;
};

std::optional<Band> band_taken_by(const ir::Node& node) {
  const auto* slice = node.as<ir::Slice>();
  std::optional<Band> band;
  for (int axis = 0; slice != nullptr && axis < node.rank(); ++axis) {
    if (slice->steps[axis] != 1) return {};
    if (node.shape[axis] == node.operands[0]->shape[axis]) continue;
    if (band) return {};
    band = {axis, slice->starts[axis], node.shape[axis]};
  }
  return band;
}

// For each operand, the axis that goes with this one of the result, if it has one. Empty if positions along the axis
// depend on each other.
OperandAxes matching_axes(const ir::Node& node, int axis) {
  if (node.is<ir::Map>()) return OperandAxes(node.operands.size(), axis);
  if (const auto* transpose = node.as<ir::Transpose>()) return {transpose->order[axis]};
  if (node.is<ir::Product>() && axis == node.rank() - 2) return {axis, std::nullopt};
  if (node.is<ir::Attention>() && axis == 2) return {axis, std::nullopt, std::nullopt, axis};
  if (node.is<ir::Softmax, ir::Normalize, ir::Reduce>() && !std::ranges::contains(row_axes(node), axis)) return {axis};
  if (!node.is<ir::Reshape>()) return {};
  const Dim outside = element_count(Shape(node.shape.begin(), node.shape.begin() + axis));
  const Shape& source = node.operands[0]->shape;
  Dim passed = 1;
  for (int i = 0; i < std::ssize(source); passed = passed * source[i++]) {
    if (passed == outside && source[i] == node.shape[axis]) return {i};
  }
  return {};
}

// By id, the band that all of a node's users keep to, where the node can be computed for it alone.
std::vector<std::optional<Band>> find_bands(const ir::Graph& graph) {
  std::vector<std::optional<Band>> bands(graph.nodes.size());
  std::vector<bool> is_used(graph.nodes.size());
  const auto use = [&](Value value, const std::optional<Band>& band) {
    bands[value->id] = !is_used[value->id] || bands[value->id] == band ? band : std::nullopt;
    is_used[value->id] = true;
  };
  for (const Value output : graph.outputs) use(output, {});
  for (auto next = graph.nodes.rbegin(); next != graph.nodes.rend(); ++next) {
    const ir::Node& node = **next;
    std::optional<Band>& band = bands[node.id];
    const auto axes = band && !node.is_constant ? matching_axes(node, band->axis) : OperandAxes();
    if (axes.empty()) band.reset();
    for (size_t i = 0; i < node.operands.size(); ++i) {
      use(node.operands[i], band && axes[i] ? Band{*axes[i], band->start, band->size} : band_taken_by(node));
    }
  }
  // Steps that follow a whole product stay whole, to fuse with it.
  for (const auto& node : graph.nodes) {
    const bool follows_band = std::ranges::any_of(node->operands, [&](Value x) { return bands[x->id].has_value(); });
    if (!follows_band && (node->is_view() || node->is<ir::Map>())) bands[node->id].reset();
  }
  return bands;
}

}  // namespace

Rule unused_rows_rule(const ir::Graph& graph) {
  return [bands = find_bands(graph)](Rewriter& rewriter, Value node) -> Value {
    if (node->is<ir::Slice>() && bands[node->operands[0]->id]) return rewriter[node->operands[0]];
    const std::optional<Band>& band = bands[node->id];
    if (!band) return nullptr;
    const OperandAxes axes = matching_axes(*node, band->axis);
    std::vector<Value> operands;
    for (const Value operand : node->operands) {
      const std::optional<int> axis = axes[operands.size()];
      operands.push_back(!axis || bands[operand->id]
                             ? rewriter[operand]
                             : rewriter.builder().slice_axis(rewriter[operand], *axis, band->start, band->size));
    }
    ir::Node part = *node;
    part.shape[band->axis] = band->size;
    if (auto* attention = std::get_if<ir::Attention>(&part.primitive); attention && attention->causal_offset) {
      attention->causal_offset = *attention->causal_offset + band->start;
    }
    return rewriter.builder().rebuild(part, std::move(operands));
  };
}

}  // namespace glowplug::passes
