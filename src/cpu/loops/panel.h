#pragma once

#include <span>

#include "core/dtype.h"
#include "cpu/loops/finish.h"

// The inner loop of every matrix product: some rows times one panel of columns.
namespace glowplug::cpu {

// Adjacent elements in each row of the left operand.
struct Segment {
  int64_t offset = 0;  // in elements
  int64_t length = 0;
};

// out[row][column] = finish(sum over k of left[row][k] * right[k][column]), where k runs through the segments.
struct PanelProduct {
  const std::byte* left = nullptr;
  std::span<const int64_t> row_offsets;  // in elements
  std::span<const Segment> segments;
  Tile right;           // its rows can be read up to a whole number of vectors
  int64_t columns = 0;  // at most PanelLoop::width
  Finish finish;
  Tile out;
  int64_t prefetch_bytes = 0;  // what follows `right` in memory and is needed next
};

struct PanelLoop {
  void (*multiply)(const PanelProduct& product);
  int64_t lanes;  // of a vector
  int64_t width;  // of a full panel
};

// Row counts that are a multiple of this run fastest.
inline constexpr int64_t kTileRows = 6;

// For a working type other than bool.
PanelLoop panel_loop(DType type);

}  // namespace glowplug::cpu
