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
};

// False, with `out` unfinished, if an index is out of range.
bool gather_row(const GatherRow& row);

}  // namespace glowplug::cpu
