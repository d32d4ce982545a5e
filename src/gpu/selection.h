#pragma once

#include "gpu/program.h"

namespace glowplug::gpu {

using Candidates = std::vector<std::vector<Kernel>>;  // for each region, the most promising first

// Gives the program a kernel for each region. Where there is a choice, it is timed at `symbols`, unless the cache
// remembers the result. Throws a BuildFailure that names every region with no kernel that builds.
void select_kernels(Program& program, Candidates candidates, Loader& loader, std::span<const int64_t> symbols);

}  // namespace glowplug::gpu
