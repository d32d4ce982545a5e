#pragma once

#include "cpu/loops/tile.h"

namespace glowplug::cpu {

// Writes `bundles` rows of `width` lanes. A lane takes an element, of 1 or 2 bytes, from each of several plain rows.
void bundle_rows(const std::byte* plain, std::byte* bundled, int64_t bundles, int64_t width, int64_t element_bytes);

// For each column of a panel of int8, what undoes kByteBias.
void write_byte_corrections(Tile panel, int64_t depth, int64_t width, uint32_t* corrections);

}  // namespace glowplug::cpu
