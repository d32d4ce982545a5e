#pragma once

#include "core/assumptions.h"
#include "ir/schedule_rules.h"

namespace glowplug::passes {

// Removes the regions of the layer and RMS norms that lie between products. The product before a norm stores each
// row's moments. A product after it takes the raw rows, with the norm's scale and centring in its weights, and divides
// its result by the deviation. A residual connection normalises the raw rows as it loads them.
void fold_norms(ir::Schedule& schedule, Assumptions& assumptions, const ir::ScheduleRules& rules);

}  // namespace glowplug::passes
