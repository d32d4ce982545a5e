#pragma once

#include "ir/schedule_rules.h"

namespace glowplug::passes {

// Stores in rules.narrow_to the fp32 temporaries that tensor cores read, and the activations between heavy kernels.
// Steps still compute in fp32, and masks, statistics and whatever else light kernels pass among themselves stay wide.
void narrow(ir::Schedule& schedule, const ir::ScheduleRules& rules);

// Sets Region::may_round.
void allow_rounding(ir::Schedule& schedule, const ir::ScheduleRules& rules);

}  // namespace glowplug::passes
