#include "onnx/graph_checks.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

namespace glowplug::importer {
namespace {

// A depth-first search that leaves a sorted graph as it is.
std::vector<size_t> producers_first(const std::vector<Node>& nodes) {
  std::unordered_map<ValueId, size_t> producers;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const ValueId id : nodes[i].outputs) producers[id] = i;
  }
  enum class State { kNew, kOpen, kDone };
  std::vector<State> states(nodes.size(), State::kNew);
  std::vector<size_t> order;
  std::vector<size_t> stack;
  for (size_t i = nodes.size(); i-- > 0;) stack.push_back(i);
  while (!stack.empty()) {
    const size_t top = stack.back();
    if (states[top] != State::kNew) {
      if (std::exchange(states[top], State::kDone) == State::kOpen) order.push_back(top);
      stack.pop_back();
      continue;
    }
    states[top] = State::kOpen;
    for (const ValueId id : nodes[top].reads()) {
      const auto producer = producers.find(id);
      if (producer == producers.end() || states[producer->second] == State::kDone) continue;
      if (states[producer->second] == State::kOpen) {
        fail(ErrorKind::kInvalidModel, "{}: it is part of a cycle", nodes[top].origin->describe());
      }
      stack.push_back(producer->second);
    }
  }
  return order;
}

using KnownTypes = std::vector<std::optional<DType>>;

// An output has the type of any input with the same type variable.
void propagate_types(const Node& node, const KnownTypes& inputs, KnownTypes& known) {
  const Signature& signature = *node.signature;
  for (size_t output = 0; output < std::min(node.outputs.size(), signature.outputs.size()); ++output) {
    const std::string& variable = signature.outputs[output].variable;
    if (!node.has_output(output) || variable.empty()) continue;
    for (size_t input = 0; input < std::min(inputs.size(), signature.inputs.size()); ++input) {
      if (inputs[input] && signature.inputs[input].variable == variable) known[node.outputs[output]] = inputs[input];
    }
  }
}

void check_types(const Graph& graph, KnownTypes& known) {
  for (const Port& input : graph.inputs) {
    if (input.type.kind == Type::Kind::kTensor && !input.type.is_optional) known[input.id] = input.type.dtype;
  }
  for (const Node& node : graph.nodes) {
    KnownTypes inputs;
    for (const ValueId id : node.inputs) inputs.push_back(id == kAbsent ? std::nullopt : known[id]);
    try {
      node.check_types(inputs);
      for (const Graph* body : node.subgraphs()) check_types(*body, known);
    } catch (const Error& error) {
      throw error.within(node.origin->describe());
    }
    if (node.signature) propagate_types(node, inputs, known);
  }
}

}  // namespace

void order_and_prune(Graph& graph) {
  const std::vector<size_t> order = producers_first(graph.nodes);
  std::unordered_set<ValueId> needed;
  for (const Port& output : graph.outputs) needed.insert(output.id);

  std::vector<Node> kept;
  for (size_t position = order.size(); position-- > 0;) {
    Node& node = graph.nodes[order[position]];
    if (std::ranges::none_of(node.outputs, [&](ValueId id) { return needed.contains(id); })) {
      graph.resolved.push_back(node.origin);
      continue;
    }
    for (const ValueId id : node.reads()) needed.insert(id);
    kept.push_back(std::move(node));
  }
  std::ranges::reverse(kept);
  std::ranges::reverse(graph.resolved);
  graph.nodes = std::move(kept);
  std::ranges::copy_if(needed, std::back_inserter(graph.captures), [&](ValueId id) { return !graph.owns(id); });
}

void check_known_types(const Model& model) {
  KnownTypes known;
  for (const Value& value : model.values) {
    known.push_back(value.stored ? std::optional(value.stored->dtype()) : std::nullopt);
  }
  check_types(model.graph, known);
}

Tensor value_of_constant(const Node& node) {
  if (node.attributes.size() != 1) fail(ErrorKind::kInvalidModel, "it must have exactly one value attribute");
  return tensor_attribute(node, node.attributes.begin()->first);
}

}  // namespace glowplug::importer
