#pragma once

#include "cpu/loops/tile.h"

namespace glowplug::cpu {

// out[i] = table[indices[i] * stride + i * step], for elements of 4 bytes. A negative index counts from `extent`.
struct GatherRow {
  const std::byte* table;  // at any alignment
  const std::byte* indices;
  int64_t index_bytes;  // 4 or 8
  int64_t extent;
  int64_t stride;
  int64_t step;
  std::byte* out;
  int64_t count;

  // Whether the loop's offsets, which are in bytes and have 32 bits, can reach everything.
  static bool is_in_reach(int64_t extent, int64_t stride, int64_t step, int64_t count) {
    constexpr int64_t kMost = int64_t{1} << 28;
    return stride >= 0 && step >= 0 && extent < kMost && extent * stride < kMost && count * step < kMost;
  }
};

// False, with `out` unfinished, if an index is out of range.
bool gather_row(const GatherRow& row);

}  // namespace glowplug::cpu
