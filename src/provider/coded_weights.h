#pragma once

#include <optional>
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

// Adjacent columns whose weights are (code - zero) * scale, in fp32.
struct CodedColumns {
  ir::Value codes;       // integers of 8 bits or fewer
  bool has_column_rows;  // the codes are [columns, depth], and not [depth, columns]
  int64_t columns;
  PerBlock scales;
  std::optional<PerBlock> zeros;
};

// For a constant matrix, which may have leading axes of size 1. Empty unless all its columns are coded.
std::vector<CodedColumns> coded_columns(ir::Value matrix, bool has_column_rows);

}  // namespace glowplug
