#pragma once

#include "core/assumptions.h"
#include "ir/schedule_rules.h"

namespace glowplug::passes {

// Gives each value a buffer and strides, and each node that computes a region. Views only change strides; where that
// is impossible, or an anchor needs another layout, a copy is added, which the fuser will mostly merge away.
ir::Schedule lay_out(ir::Graph graph, const Assumptions& assumptions, const ir::ScheduleRules& rules);

}  // namespace glowplug::passes
