#pragma once

#include <vector>

#include "core/assumptions.h"
#include "gpu/device_spec.h"
#include "ir/schedule.h"

namespace glowplug::gpu {

// Blocks cannot wait for each other, so a row that is too long for one takes two kernels.
struct Round {
  enum class Kind : uint8_t {
    kOnly,
    kFirst,   // works on each part of a row, and stores what it finds there with its last step
    kSecond,  // has that as its last operand
  };
  Kind kind = Kind::kOnly;
  int size = 1;  // how many parts a reduction or a scan has; how long a sort's parts are
};

// Splits the regions that need two rounds, and puts a sort of the scores before each Suppress, which gets their order
// as its last operand. Gives each region's round.
std::vector<Round> split_into_rounds(ir::Schedule& schedule, const Assumptions& assumptions, const DeviceSpec& device);

}  // namespace glowplug::gpu
