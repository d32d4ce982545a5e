#pragma once

#include <algorithm>
#include <span>

#include "ir/schedule.h"

namespace glowplug::cpu {

// Of lines, or of a buffer's elements.
struct Interval {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return std::max<int64_t>(end - begin, 0); }
  void cover(Interval other) {
    if (other.size() > 0) *this = size() > 0 ? Interval{std::min(begin, other.begin), std::max(end, other.end)} : other;
  }
};

// The elements that an access spans over `shape`, while its index on `held_axis` is 0.
inline Interval reach_of(const ir::Access& access, const Shape& shape, std::span<const ir::Lookup> lookups,
                         int held_axis, std::span<const int64_t> symbols) {
  const int64_t offset = access.offset.evaluate(symbols);
  Interval reach{offset, offset + 1};
  const auto extend = [&](const Dim& count, const Dim& stride) {
    const int64_t distance = std::max<int64_t>(count.evaluate(symbols) - 1, 0) * stride.evaluate(symbols);
    (distance < 0 ? reach.begin : reach.end) += distance;
  };
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (axis != held_axis) extend(shape[axis], access.strides[axis]);
  }
  for (const ir::Lookup& lookup : lookups) extend(lookup.extent, lookup.stride);
  return reach;
}

}  // namespace glowplug::cpu
