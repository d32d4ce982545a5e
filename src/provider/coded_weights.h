#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ir/graph.h"

// Finds the small integers behind a matrix of dequantised weights, so that a product can read those instead.
namespace glowplug {

// A constant with one number for each block of the depth, for each column or for all of them.
struct PerBlock {
  ir::Value numbers;
  int64_t block;
  int64_t block_stride;  // these two are in elements
  int64_t column_stride;
};

// Adjacent columns whose weights are (code - zero) * scale, in fp32, and then rounded to the matrix's type.
struct CodedColumns {
  ir::Value codes;       // integers of 8 bits or fewer
  bool has_column_rows;  // the codes are [columns, depth], and not [depth, columns]
  int64_t columns;
  PerBlock scales;
  std::optional<PerBlock> zeros;
};

// For a constant matrix, which may have leading axes of size 1. Empty unless all its columns are coded.
std::vector<CodedColumns> coded_columns(ir::Value matrix, bool has_column_rows);

// The same for an operand with these extents and strides, if it is the whole constant, as it is or transposed.
struct MatrixView {
  int64_t depth;
  int64_t columns;
  int64_t depth_stride;
  int64_t column_stride;
};
std::vector<CodedColumns> coded_columns(ir::Value constant, const MatrixView& view);

// 4 or 8: the width that holds all these codes.
int code_bits(std::span<const CodedColumns> parts);
// The longest stretches of the depth in which no scale or zero changes. Empty if none ever does.
std::optional<int64_t> common_block(std::span<const CodedColumns> parts, int64_t depth);

}  // namespace glowplug
