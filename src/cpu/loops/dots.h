#pragma once

#include "cpu/loops/panel.h"

namespace glowplug::cpu {

// With so few rows, or so few columns, dot products are faster than packing the right operand.
inline constexpr int64_t kMostDotRows = 3;
inline constexpr int64_t kMostDotColumns = 2;

// An fp32 product whose `right.first` has a row for each column, in which the depth is adjacent.
void multiply_by_dots(const PanelProduct& product);

}  // namespace glowplug::cpu
