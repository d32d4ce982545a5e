#pragma once

#include "gpu/card.h"
#include "gpu/kernel.h"
#include "provider/region_cost.h"

namespace glowplug::gpu {

// The least time that the card's peak arithmetic and memory bandwidth allow a region.
double roofline_microseconds(const CardInfo& card, const ir::Schedule& schedule, const ir::Region& region,
                             const Kernel& kernel, const RegionCost& cost);

}  // namespace glowplug::gpu
