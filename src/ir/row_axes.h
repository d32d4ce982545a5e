#pragma once

#include "ir/graph.h"

namespace glowplug::ir {

// The axes along which a Reduce, Scan, Softmax or Normalize works.
inline std::vector<int> row_axes(const Node& node) {
  if (const auto* reduce = node.as<Reduce>()) return reduce->axes;
  if (const auto* normalize = node.as<Normalize>()) return normalize->axes;
  return {node.is<Scan>() ? node.as<Scan>()->axis : node.as<Softmax>()->axis};
}

}  // namespace glowplug::ir
