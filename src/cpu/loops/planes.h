#pragma once

#include "cpu/loops/tile.h"

// Pooling of fp32 images whose lines are contiguous: first down the columns, and then along each line.
namespace glowplug::cpu {

struct PlaneLoops {
  // Combines `count` lines of `length` elements into one.
  void (*down)(Tile lines, int64_t count, float* out, int64_t length);
  // out[i] combines line[i * stride + tap * dilation] over the taps. It reads up to `stride` vectors past the last.
  void (*along)(const float* line, int64_t taps, int64_t stride, int64_t dilation, float* out, int64_t length);
  // line[i] /= divisors[i] * factor
  void (*divide)(float* line, const float* divisors, float factor, int64_t length);
};

// Sums, or else maxima. The stride must be 1 or 2.
PlaneLoops plane_loops(bool sums);

}  // namespace glowplug::cpu
