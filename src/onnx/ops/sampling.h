#pragma once

#include "onnx/expr.h"

namespace glowplug::importer {

// The weight of a neighbour at this distance, in Keys's cubic convolution with the parameter `a`.
inline Expr cubic_weight(const Expr& distance, double a) {
  const Expr d = abs(distance);
  return where(d <= 1, (d * (a + 2) - (a + 3)) * d * d + 1, where(d < 2, ((d * a - 5 * a) * d + 8 * a) * d - 4 * a, 0));
}

}  // namespace glowplug::importer
