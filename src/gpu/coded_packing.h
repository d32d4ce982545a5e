#pragma once

#include <span>

#include "gpu/packing.h"

namespace glowplug::gpu {

// Packs a recipe that has a coding. `columns` and `depth` say which column each row of the tiles holds, and which
// position each place along K does; those beyond the matrix are negative.
PackedWeights pack_codes(const WeightRecipe& recipe, std::span<const int64_t> columns, std::span<const int64_t> depth);

}  // namespace glowplug::gpu
