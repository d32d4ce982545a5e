#pragma once

#include "gpu/program.h"

namespace glowplug::gpu {

using Candidates = std::vector<std::vector<Kernel>>;  // for each region, the most promising first

// Gives the program a kernel for each region. A choice that neither the bundle nor the cache remembers is timed at
// `symbols`, or else goes to the first. Throws a BuildFailure that names every region with no kernel that builds.
void select_kernels(Program& program, Candidates candidates, Loader& loader, std::span<const int64_t> symbols,
                    bool may_time);

}  // namespace glowplug::gpu
