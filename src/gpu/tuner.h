#pragma once

#include "gpu/program.h"

namespace glowplug::gpu {

// Picks among each region's candidates by timing the whole program on scratch buffers: what a kernel costs depends on
// how it overlaps with its neighbours. `program` starts with the first of each. Like regions get the same tactic.
void tune(Program& program, const std::vector<std::vector<LoadedKernel>>& candidates, const Card& card,
          std::span<const int64_t> symbols);

}  // namespace glowplug::gpu
