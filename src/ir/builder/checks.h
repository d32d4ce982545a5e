#pragma once

#include <string_view>
#include <vector>

#include "core/assumptions.h"
#include "ir/graph.h"

// What the builder's methods ask of their arguments.
namespace glowplug::ir {

// "cannot <action> shapes [2,3] and [4]: <reason>", in this call's sizes. Symbolic shapes put the fault on the inputs.
[[noreturn]] void fail_shapes(const Assumptions& assumptions, std::string_view action, const Shape& a, const Shape& b,
                              std::string_view reason);

void check_sizes(Assumptions& assumptions, const Shape& shape);  // none is negative
void check_axis(Value x, int axis);
void sort_and_check_axes(Value x, std::vector<int>& axes);
void check_same_type(std::string_view operation, Value a, Value b);
void check_type(std::string_view operation, DType type, bool is_allowed);

}  // namespace glowplug::ir
