#pragma once

#include <variant>
#include <vector>

#include "core/tensor.h"

namespace glowplug {

// The list lives on the host; its tensors may be on a device.
using Sequence = std::vector<Tensor>;

// What flows along an edge of a model. An optional is its content, or monostate if it has none.
using Datum = std::variant<std::monostate, Tensor, Sequence>;

}  // namespace glowplug
