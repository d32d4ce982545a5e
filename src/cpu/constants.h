#pragma once

#include "ir/graph.h"

namespace glowplug::cpu {

// The data of a constant node, cast to `type`. A stored tensor of that type comes back as it lies, perhaps unaligned.
// Elementwise recipes, such as dequantised weights, run in the vector loops.
Tensor constant_data(ir::Value constant, DType type);

Tensor aligned_to_element(const Tensor& tensor);

}  // namespace glowplug::cpu
