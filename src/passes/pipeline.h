#pragma once

#include "core/assumptions.h"
#include "ir/schedule_rules.h"

namespace glowplug::passes {

// Raises decomposed activations, norms and attention to their primitives, and merges sibling products.
ir::Graph simplify(ir::Graph graph, Assumptions& assumptions);

// Lays out and fuses. Whatever the rules, a provider can count on this:
//   - the first operand of a Product, and the q, k and v of Attention, have stride 1 on their last axis;
//   - the input of a Convolution or Window has stride 1 on its channel axis (unless such an axis has size 1).
ir::Schedule schedule(ir::Graph graph, Assumptions& assumptions, const ir::ScheduleRules& rules);

}  // namespace glowplug::passes
