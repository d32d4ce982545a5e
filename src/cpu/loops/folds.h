#pragma once

#include <span>

#include "cpu/loops/tile.h"
#include "ir/primitives.h"

// Loops that take each fp32 row, which is never empty, to one element of a row of `out`.
namespace glowplug::cpu {

// The element is an int64 for kArgMin and kArgMax, and otherwise a float. kMean gives the sum.
void fold_floats(ir::Reduction reduction, Tile in, Tile out, int64_t rows, int64_t columns);

// Sets subnormal numbers to 0 if they are far below the rounding error of the largest.
void drop_negligible(std::span<float> values);

// Makes each of `rows` rows of `out` from eight successive ones of `in`, which may be the same tile.
void fold_float_rows(ir::Reduction reduction, Tile in, Tile out, int64_t rows, int64_t columns);

}  // namespace glowplug::cpu
