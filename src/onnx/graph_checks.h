#pragma once

#include "onnx/model.h"

namespace glowplug::importer {

// Puts producers before their readers, sets aside the nodes that no output needs, and lists the graph's captures.
// Throws if there is a cycle.
void order_and_prune(Graph& graph);

// Checks the element types that follow from the inputs and the weights without lowering anything.
void check_known_types(const Model& model);

// The result of a Constant node, whichever attribute holds it.
Tensor value_of_constant(const Node& node);

}  // namespace glowplug::importer
