#pragma once

#include "core/assumptions.h"
#include "ir/graph.h"

namespace glowplug::ir {

// Fails, naming the node, unless the graph keeps the rules in graph.h and primitives.h at the assumptions' examples.
void verify(const Graph& graph, const Assumptions& assumptions);

}  // namespace glowplug::ir
