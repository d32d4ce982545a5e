#include "cpu/tiles/index_space.h"

#include <algorithm>

namespace glowplug::cpu {

Axes other_axes(int rank, const Axes& axes) {
  Axes others = axis_range(0, rank);
  for (const int axis : axes) std::erase(others, axis);
  return others;
}

IndexSpace::IndexSpace(const Extents& domain, const Axes& axes, const std::vector<Extents>& track_strides) {
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    Level level{domain[*axis], {}};
    for (const Extents& strides : track_strides) level.strides.push_back(strides[*axis]);
    size_ *= level.extent;
    const auto continues = [&](int64_t outer, int64_t inner) { return outer == inner * levels_.back().extent; };
    if (!levels_.empty() && std::ranges::equal(level.strides, levels_.back().strides, continues)) {
      levels_.back().extent *= level.extent;
    } else if (level.extent > 1) {
      levels_.push_back(std::move(level));
    }
    if (levels_.size() <= 1) ++axes_in_run_;
  }
  if (size_ <= 1) levels_ = {{1, Extents(track_strides.size(), 0)}};
  for (Level& level : levels_) level.divisor = hwy::Divisor64(level.extent);
}

void IndexSpace::list_offsets(int64_t first, std::span<int64_t> offsets) const {
  const int64_t stride = step();
  while (!offsets.empty()) {
    const int64_t count = std::min<int64_t>(left_in_run(first), std::ssize(offsets));
    const int64_t start = offset(first);
    for (int64_t index = 0; index < count; ++index) offsets[index] = start + index * stride;
    offsets = offsets.subspan(count);
    first += count;
  }
}

}  // namespace glowplug::cpu
