#pragma once

#include <variant>
#include <vector>

#include "core/tensor.h"

namespace glowplug {

// The list lives on the host; its tensors may be on a device.
using Sequence = std::vector<Tensor>;

// A map from keys [K] to values [K], or with values [N, K] a sequence of N maps. Both are in host memory.
struct Maps {
  Tensor keys;
  Tensor values;
};

// What flows along an edge of a model. An optional is its content, or monostate if it has none.
using Datum = std::variant<std::monostate, Tensor, Sequence, Maps>;

}  // namespace glowplug
