#pragma once

#include <optional>
#include <string>

#include "core/tensor.h"

namespace glowplug::testing {

struct Tolerance {
  double relative = 0;
  bool each_element = false;  // or else the L2 norm of the whole difference
};

// How `got` differs, if it does. Only finite floats get the tolerance: all else must be equal.
std::optional<std::string> difference(const Tensor& got, const Tensor& expected, const Tolerance& tolerance);

}  // namespace glowplug::testing
