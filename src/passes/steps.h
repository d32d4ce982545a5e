#pragma once

#include <span>
#include <vector>

#include "ir/schedule.h"

// Writing and editing the steps of a region.
namespace glowplug::passes {

ir::Step load_step(DType dtype, ir::Access access);
ir::Step literal_step(Tensor literal);
ir::Step index_step(Dim offset, Shape strides);
ir::Step apply_step(ir::ElementOp op, DType dtype, std::vector<int> arguments);
ir::Step store_step(DType dtype, ir::Access access, int value);
bool has_access(const ir::Step& step);

// The position of the kAnchor step, or -1.
int anchor_position(const ir::Region& region);
// Appends a step, unless an equal one stands after the anchor, and gives its position.
int add_step(ir::Region& region, ir::Step step);
// The same for a step of another list, whose earlier steps went to `positions`.
int add_step(ir::Region& region, ir::Step step, std::span<const int> positions);
void add_origins(ir::Region& region, const ir::Origins& origins);
// Removes the steps that no store needs.
void drop_dead_steps(ir::Region& region);

}  // namespace glowplug::passes
