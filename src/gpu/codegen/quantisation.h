#pragma once

#include <optional>

#include "ir/schedule.h"

namespace glowplug::gpu {

// Steps that compute saturate(round(value / scale) + zero) as a byte, which takes far fewer instructions as a whole.
struct Quantisation {
  int value;
  float scale;
  float zero;

  // Whether the step is the cast that ends one.
  static std::optional<Quantisation> ending_in(const std::vector<ir::Step>& steps, const ir::Step& cast);
};

}  // namespace glowplug::gpu
