#pragma once

#include "cpu/loops/tile.h"
#include "ir/primitives.h"

// Loops that need a whole row at once. Rows are never empty, and `out` may be `in`. Types are working types.
namespace glowplug::cpu {

// softmax(scale * in + bias) of each row.
struct SoftmaxRows {
  Tile in;
  Tile bias;  // may be null
  Tile out;
  int64_t rows = 1;
  int64_t columns = 0;
  double scale = 1;
  bool log = false;
  bool zero_nan_rows = false;
  std::optional<double> fill;  // a bias that replaces its score
};
void softmax_rows(DType type, const SoftmaxRows& softmax);

void normalize_rows(DType type, const ir::Normalize& how, Tile in, Tile out, int64_t rows, int64_t columns);

void scan_rows(DType type, ir::Combine combine, Tile in, Tile out, int64_t rows, int64_t columns);

// Writes one int64 in each row of `out`.
void find_extremes(DType type, ir::Reduction which, Tile in, Tile out, int64_t rows, int64_t columns);

}  // namespace glowplug::cpu
