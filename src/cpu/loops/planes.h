#pragma once

#include "cpu/loops/window.h"

// For fp32 images whose lines are contiguous.
namespace glowplug::cpu {

// With a stride, the loops along a line read up to this many elements past its last.
inline constexpr int64_t kLineSlack = 2 * kCacheLine / kFloatBytes;

// Pooling: first down the columns, and then along each line.
struct PlaneLoops {
  // Combines `count` lines of `length` elements into one.
  void (*down)(Tile lines, int64_t count, float* out, int64_t length);
  // out[i] combines line[i * stride + tap * dilation] over the taps.
  void (*along)(const float* line, int64_t taps, int64_t stride, int64_t dilation, float* out, int64_t length);
  // line[i] /= divisors[i] * factor
  void (*divide)(float* line, const float* divisors, float factor, int64_t length);
};

// Sums, or else maxima. The stride must be 1 or 2.
PlaneLoops plane_loops(bool sums);

// out[row][i] sums weights[tap.weight] * lines[row][i * stride + tap.input] over the taps. The stride must be 1 or 2.
void filter_lines(Tile lines, int64_t stride, std::span<const Tap> taps, const float* weights, Tile out, int64_t rows,
                  int64_t length);

}  // namespace glowplug::cpu
