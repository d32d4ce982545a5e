#pragma once

#include "ir/schedule_rules.h"

namespace glowplug::passes {

// Merges a region with the one that it reads from wherever each element is read once, at the index that wrote it:
// elementwise regions become epilogues of their latest producer, or prologues of a row anchor.
void fuse(ir::Schedule& schedule, const ir::ScheduleRules& rules);

}  // namespace glowplug::passes
