#pragma once

#include <array>
#include <string_view>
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

inline std::string_view kind_of(const Datum& datum) {
  constexpr std::array<std::string_view, 4> kKinds{"an empty optional", "a tensor", "a sequence", "a map"};
  return kKinds[datum.index()];
}

}  // namespace glowplug
