#pragma once

#include <stop_token>

#include "gpu/program.h"

namespace glowplug::gpu {

// Regions whose kernels differ only in their pointers.
using LikeRegions = std::vector<size_t>;
std::vector<LikeRegions> like_regions(const Program& program);

// For each region, which of its candidates is the fastest in its place in the program. The first is the program's own.
std::vector<size_t> fastest_candidates(const Program& program, std::vector<LikeRegions> groups,
                                       const std::vector<std::vector<LoadedKernel>>& candidates, const Card& card,
                                       std::span<const int64_t> symbols, const std::stop_token& stop);

}  // namespace glowplug::gpu
