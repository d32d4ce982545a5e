#pragma once

#include <vector>

#include "onnx/model.h"
#include "onnx/registry.h"

namespace glowplug::importer {

using ValueIds = std::vector<ValueId>;

// One node on its way to several, for operators that need a loop, a subgraph or the host between their kernels.
// Each step has the node's name and attributes. Its operator must outlive the model.
class Expansion {
 public:
  Expansion(Node& node, Model& model, Graph& graph) : node(node), model_(model), graph_(graph) {}

  Node& node;

  // Keeps an operator for as long as the model lives.
  const Operator& own(Operator op) { return *model_.operators.emplace_back(std::make_shared<Operator>(std::move(op))); }
  const std::optional<Tensor>& stored(ValueId id) const { return model_.values[id].stored; }
  ValueIds new_values(size_t count);
  // The node's inputs, with kAbsent up to `count`, and then `more`.
  ValueIds inputs(size_t count, const ValueIds& more = {}) const;
  void add(const Operator& op, ValueIds inputs, ValueIds outputs);
  void add(Node made) { graph_.nodes.push_back(std::move(made)); }
  Node step(const Operator& op, ValueIds inputs, ValueIds outputs) const;
  // It owns the values that are made from now on.
  Graph new_graph();
  // Copies a subgraph's nodes into the graph. An earlier step must give its inputs.
  void splice(const Graph& subgraph);

 private:
  Model& model_;
  Graph& graph_;
};

}  // namespace glowplug::importer
