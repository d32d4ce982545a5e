#include "onnx/expansion.h"

#include <algorithm>

namespace glowplug::importer {

ValueIds Expansion::new_values(size_t count) {
  ValueIds ids;
  while (ids.size() < count) {
    ids.push_back(static_cast<ValueId>(model_.values.size()));
    model_.values.push_back({.name = node.origin->name});
  }
  return ids;
}

ValueIds Expansion::inputs(size_t count, const ValueIds& more) const {
  ValueIds ids = node.inputs;
  ids.resize(count, kAbsent);
  ids.append_range(more);
  return ids;
}

Node Expansion::step(const Operator& op, ValueIds inputs, ValueIds outputs) const {
  Node made{&op, node.opset, node.origin, nullptr, std::move(inputs), std::move(outputs), {}, node.attributes};
  std::erase_if(made.attributes,
                [](const auto& entry) { return std::holds_alternative<std::shared_ptr<const Graph>>(entry.second); });
  if (node.signature && made.inputs == node.inputs)
    made.signature = std::make_shared<Signature>(Signature{node.signature->inputs});
  return made;
}

void Expansion::add(const Operator& op, ValueIds inputs, ValueIds outputs) {
  add(step(op, std::move(inputs), std::move(outputs)));
}

Graph Expansion::new_graph() {
  return {.index = model_.graph_count++, .first_value = static_cast<ValueId>(model_.values.size())};
}

void Expansion::splice(const Graph& subgraph) { graph_.nodes.append_range(subgraph.nodes); }

}  // namespace glowplug::importer
