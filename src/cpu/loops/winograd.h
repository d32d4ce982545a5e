#pragma once

#include <array>

#include "cpu/loops/tile.h"

// Winograd's transforms for 3 taps, across adjacent fp32 channels. A line of 5 pixels gives 3 results with 5
// multiplications where the direct sum takes 9, and a square of 5x5 gives 3x3 with 25 in place of 81. Transformed
// values are a tile with a row for each term.
namespace glowplug::cpu {

inline constexpr int kPatchSide = 5;
inline constexpr int kResultSide = 3;

// Pixels or taps, line by line.
using Patch = std::array<const float*, size_t{kPatchSide} * kPatchSide>;

struct WinogradLoops {
  void (*transform_filters)(const Patch& taps, Tile terms, int64_t channels);
  void (*transform_patch)(const Patch& pixels, Tile terms, int64_t channels);
  // A line's results are the first row of the grid. False if one is not finite.
  bool (*transform_results)(Tile terms, Grid results, int64_t channels);
};

// For a line or a square, by its number of terms.
WinogradLoops winograd_loops(int64_t terms);

}  // namespace glowplug::cpu
