#pragma once

#include "cpu/loops/panel.h"

namespace glowplug::cpu {

// With so few rows, dot products are faster than packing the right operand.
inline constexpr int64_t kMostDotRows = 3;
inline constexpr int64_t kLeastDotDepth = 16;

// Whether so few columns would leave most of a panel's lanes empty, and the sums are long enough to pay for their
// folds.
constexpr bool has_few_columns(int64_t columns, int64_t depth) {
  return columns <= 4 && depth >= kLeastDotDepth * columns * columns;
}

// An fp32 product whose `right.first` has a row for each column, in which the depth is adjacent.
void multiply_by_dots(const PanelProduct& product);

}  // namespace glowplug::cpu
