#pragma once

#include <algorithm>

#include "ir/schedule.h"

namespace glowplug::ir {

// The axes along which a Reduce, Scan, Softmax or Normalize works.
inline std::vector<int> row_axes(const Node& node) {
  if (const auto* reduce = node.as<Reduce>()) return reduce->axes;
  if (const auto* normalize = node.as<Normalize>()) return normalize->axes;
  return {node.is<Scan>() ? node.as<Scan>()->axis : node.as<Softmax>()->axis};
}

// Moves to the end the axis, if any, along which a lookup of the region reads neighbours. Says whether there is one.
inline bool put_gathered_axis_last(const Region& region, std::vector<int>& axes) {
  const auto gathered = std::ranges::find_if(axes, [&](int axis) {
    return std::ranges::any_of(region.steps, [&](const Step& step) {
      return step.kind == Step::Kind::kLoad && !step.lookups.empty() && step.access.strides[axis] == 1;
    });
  });
  if (gathered == axes.end()) return false;
  std::rotate(gathered, gathered + 1, axes.end());
  return true;
}

}  // namespace glowplug::ir
