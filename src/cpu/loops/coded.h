#pragma once

#include "cpu/loops/panel.h"

// Products whose weights stay small integers, and become (code - zero) * scale as they are used.
namespace glowplug::cpu {

// Up to this many rows, weights go from their codes straight to the sums.
inline constexpr int64_t kMostCodedRows = 4;

// For a product with one segment, which is the whole depth.
void multiply_coded(const PanelProduct& product);

// Writes fp32 panels. `first_row` and `rows` count weights, and are whole words.
void decode_panels(const Coding& coding, Panels coded, int64_t first_row, int64_t rows, int64_t columns, Panels out);

}  // namespace glowplug::cpu
