#pragma once

#include <span>

#include "ir/schedule.h"

namespace glowplug {

struct RegionCost {
  double flops = 0;  // a multiply-add counts as two, and an elementwise step as one
  double bytes = 0;  // the least that the region must read and write
};

RegionCost region_cost(const ir::Schedule& schedule, const ir::Region& region, std::span<const int64_t> symbols);

}  // namespace glowplug
