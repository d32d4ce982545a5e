#include "onnx/expansion.h"

#include <algorithm>

#include "onnx/graph_checks.h"

namespace glowplug::importer {
namespace {

std::vector<Port> as_ports(const ValueIds& ids) {
  std::vector<Port> ports;
  for (const ValueId id : ids) ports.push_back({.id = id});
  return ports;
}

}  // namespace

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
  graph_.nodes.push_back(step(op, std::move(inputs), std::move(outputs)));
}

ValueIds Expansion::scan(const Operator& step_op, size_t input_count, const ValueIds& states, const ValueIds& scanned) {
  constexpr int kScanOpset = 9;  // the first without a batch axis
  Node loop{registry().find("Scan"), kScanOpset, node.origin, nullptr, states, new_values(states.size() + 1)};
  loop.inputs.append_range(scanned);

  Graph body{.index = model_.graph_count++, .first_value = static_cast<ValueId>(model_.values.size())};
  const ValueIds arguments = new_values(loop.inputs.size());
  const ValueIds results = new_values(loop.outputs.size());
  body.inputs = as_ports(arguments);
  body.outputs = as_ports(results);
  body.nodes.push_back(step(step_op, inputs(input_count, arguments), results));
  order_and_prune(body);

  loop.captures = body.captures;
  loop.attributes["num_scan_inputs"] = int64_t{std::ssize(scanned)};
  loop.attributes["body"] = std::make_shared<const Graph>(std::move(body));
  return graph_.nodes.emplace_back(std::move(loop)).outputs;
}

void Expansion::splice(const Graph& subgraph) { graph_.nodes.append_range(subgraph.nodes); }

}  // namespace glowplug::importer
