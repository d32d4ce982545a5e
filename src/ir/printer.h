#pragma once

#include <string>

#include "ir/graph.h"

namespace glowplug::ir {

// Every field of a primitive but a Constant's data, so equal texts mean equal fields: "axis=1 log=false".
std::string attributes_of(const Primitive& primitive);
std::string to_string(const Node& node);    // "%3 = add(%1, %2) : float[s0,8]"
std::string to_string(const Graph& graph);  // a line for each node, then the outputs

}  // namespace glowplug::ir
