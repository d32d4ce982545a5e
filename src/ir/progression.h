#pragma once

#include <optional>

#include "ir/graph.h"

namespace glowplug::ir {

constexpr int kNoAxis = -1;

// Elements that are start + step * (their index on `axis`), and repeat along every other axis.
struct Progression {
  Dim start;
  int64_t step = 1;
  int axis = kNoAxis;
};

// Sees through views of an Iota or of known elements.
std::optional<Progression> progression_of(Value value);

}  // namespace glowplug::ir
