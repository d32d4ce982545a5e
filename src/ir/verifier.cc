#include "ir/verifier.h"

#include <algorithm>

#include "core/error.h"
#include "ir/builder.h"
#include "ir/printer.h"

namespace glowplug::ir {
namespace {

void require(bool holds, std::string_view rule) {
  if (!holds) fail(ErrorKind::kInternal, "{}", rule);
}

bool lies_before(const Graph& graph, Value value, size_t position) {
  return value != nullptr && value->id >= 0 && value->id < position && graph.nodes[value->id].get() == value;
}

bool has_right_arity(const Node& node) {
  const size_t count = node.operands.size();
  if (const auto* map = node.as<Map>()) return count == arity_of(map->op);
  if (const auto* attention = node.as<Attention>()) return count == (attention->has_bias ? 4 : 3);
  if (node.is<Input, Constant, Symbolic, Iota>()) return count == 0;
  if (node.is<Product, Convolution>()) return count == 2;
  if (node.is<Suppress>()) return count == 3;
  if (node.is<Concat, Gather>()) return count >= 1;
  return node.is<Scatter>() ? count >= 2 : count == 1;
}

// The builder knows each primitive's rule, so the node is built again, on fresh inputs that nothing can fold.
void check_rule(const Node& node, Assumptions& scratch) {
  Builder builder(scratch);
  std::vector<Value> operands;
  operands.reserve(node.operands.size());
  for (Value operand : node.operands) operands.push_back(builder.input(operand->dtype, operand->shape));
  Value rebuilt = builder.rebuild(node, std::move(operands));
  require(rebuilt->dtype == node.dtype, "the type does not follow from the operands");
  require(evaluate(rebuilt->shape, scratch.examples()) == evaluate(node.shape, scratch.examples()),
          "the shape does not follow from the operands");
  const bool added_views = std::ranges::any_of(
      builder.graph().nodes, [&](const auto& made) { return made->is_view() && made.get() != rebuilt; });
  require(!added_views, "an operand needs a broadcast");
}

void check_node(const Graph& graph, size_t position, Assumptions& scratch) {
  const Node& node = *graph.nodes[position];
  require(node.id == position, "the id is not the position");
  require(has_right_arity(node), "the number of operands is wrong");
  for (Value operand : node.operands) {
    require(lies_before(graph, operand, position), "an operand is not an earlier node of this graph");
    require(operand->is_constant || !node.is_constant, "a constant has an operand that is not one");
  }
  require(!node.is_constant || is_static(node.shape), "a constant has a symbolic shape");
  if (const auto* input = node.as<Input>()) {
    require(input->port < graph.inputs.size() && graph.inputs[input->port] == &node, "the input is not on its port");
  } else {
    check_rule(node, scratch);
  }
}

}  // namespace

void verify(const Graph& graph, const Assumptions& assumptions) {
  Assumptions scratch = assumptions;
  for (size_t position = 0; position < graph.nodes.size(); ++position) {
    try {
      check_node(graph, position, scratch);
    } catch (const Error& error) {
      fail(ErrorKind::kInternal, "invalid graph at {}: {}", to_string(*graph.nodes[position]), error.what());
    }
  }
  const auto is_member = [&](Value value) { return lies_before(graph, value, graph.nodes.size()); };
  require(std::ranges::all_of(graph.inputs, is_member), "invalid graph: an input is not one of its nodes");
  require(std::ranges::all_of(graph.outputs, is_member), "invalid graph: an output is not one of its nodes");
}

}  // namespace glowplug::ir
