#pragma once

#include <algorithm>
#include <utility>

#include "cpu/loops/window.h"
#include "ir/primitives.h"

namespace glowplug::cpu {

// The geometry of a window along one spatial axis.
struct Slide {
  int64_t size;
  int64_t positions;
  int64_t kernel;
  int64_t stride;
  int64_t dilation;
  int64_t pad;
  Tap step;  // from one element of the input, or of the kernel, to the next

  static Slide of(const ir::Sliding& sliding, int spatial, const Extents& kernel, int64_t size, int64_t positions,
                  Tap step, std::span<const int64_t> symbols) {
    return {size,
            positions,
            kernel[spatial],
            sliding.strides[spatial],
            sliding.dilations[spatial],
            sliding.pads[spatial].evaluate(symbols),
            step};
  }

  // The taps of a position that lie inside the input.
  std::pair<int64_t, int64_t> taps_at(int64_t position) const {
    const int64_t start = position * stride - pad;
    const int64_t first = start < 0 ? divide_up(-start, dilation) : 0;
    const int64_t end = start < size ? std::min(kernel, divide_up(size - start, dilation)) : 0;
    return {first, std::max<int64_t>(end - first, 0)};
  }
  // The elements from the first tap of some neighbouring positions to their last.
  int64_t reach_of(int64_t count) const { return (count - 1) * stride + (kernel - 1) * dilation + 1; }
  Tap tap_at(int64_t position, int64_t tap) const {
    return {(position * stride - pad + tap * dilation) * step.input, tap * step.weight};
  }
};

}  // namespace glowplug::cpu
