#pragma once

#include <functional>

#include "ir/schedule.h"

namespace glowplug::ir {

// What a provider asks of layout and fusion.
struct ScheduleRules {
  // Store activations and the operands of products in fp16.
  bool narrow_to_fp16 = false;
  // A dense convolution's input gets zero channels up to a multiple of this.
  int channel_multiple = 1;
  // Whether a region that the fuser proposes can run as one kernel.
  std::function<bool(const Region&)> accepts = [](const Region&) { return true; };
};

}  // namespace glowplug::ir
