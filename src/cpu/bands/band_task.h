#pragma once

#include "cpu/bands/band_group.h"

namespace glowplug::cpu {

// The task never touches the places of the group's own buffers: it keeps their latest lines in a thread's scratch.
std::unique_ptr<Task> plan_bands(const PlanSource& source, const BandGroup& group, Planner& planner);

}  // namespace glowplug::cpu
