#pragma once

#include <span>
#include <vector>

#include "ir/graph.h"

// The plain definition of every primitive, on host tensors. Floats accumulate in fp64.
namespace glowplug::ir {

std::vector<Tensor> interpret(const Graph& graph, std::span<const Tensor> inputs, std::span<const int64_t> symbols);

// The data of a node with is_constant. A stored tensor comes back with no copy, so it may be unaligned; views, Concat
// and float casts run at the speed of memory. Thread-safe.
Tensor evaluate_constant(Value value);

// Computes a node that stands_alone() into `result`, which is not empty. These run at a useful speed.
void compute_alone(const Node& node, std::span<const Tensor> operands, const Tensor& result);

// The one wording of a failed Gather or Scatter, for every back end.
[[noreturn]] void fail_index_out_of_range(const Node& node, int64_t index, int64_t extent);

}  // namespace glowplug::ir
