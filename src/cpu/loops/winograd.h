#pragma once

#include <array>

#include "cpu/loops/tile.h"

// Winograd's transforms for 3x3 filters, across adjacent fp32 channels. A patch of 5x5 pixels gives 3x3 results with
// 25 multiplications where the direct sum takes 81. Transformed values are a tile with a row for each of the 25 terms.
namespace glowplug::cpu {

inline constexpr int kPatchSide = 5;
inline constexpr int kPatchTerms = kPatchSide * kPatchSide;
inline constexpr int kResultSide = 3;

using Patch = std::array<const float*, kPatchTerms>;

struct WinogradLoops {
  void (*transform_filters)(Tile taps, Tile terms, int64_t channels);  // `taps` has a row for each of the nine
  void (*transform_patch)(const Patch& pixels, Tile terms, int64_t channels);
  // `lines` has a row for each line of results, whose pixels are adjacent. False if a result is not finite.
  bool (*transform_results)(Tile terms, Tile lines, int64_t channels);
};

WinogradLoops winograd_loops();

}  // namespace glowplug::cpu
