#pragma once

#include "ir/schedule.h"

namespace glowplug::passes {

// Stores in fp16 the fp32 temporaries that tensor cores read, and the activations between heavy kernels. Steps still
// compute in fp32, and masks, statistics and whatever else light kernels pass among themselves stay wide.
void narrow_to_fp16(ir::Schedule& schedule);

}  // namespace glowplug::passes
