#include "ir/builder/checks.h"

#include <algorithm>

#include "core/error.h"

namespace glowplug::ir {
namespace {

ErrorKind blame(bool is_fixed_by_model) {
  return is_fixed_by_model ? ErrorKind::kInvalidModel : ErrorKind::kInvalidArgument;
}

std::string in_this_call(const Assumptions& assumptions, const Shape& shape) {
  return glowplug::to_string(evaluate(shape, assumptions.examples()));
}

}  // namespace

void fail_shapes(const Assumptions& assumptions, std::string_view action, const Shape& a, const Shape& b,
                 std::string_view reason) {
  fail(blame(is_static(a) && is_static(b)), "cannot {} shapes {} and {}: {}", action, in_this_call(assumptions, a),
       in_this_call(assumptions, b), reason);
}

void check_sizes(Assumptions& assumptions, const Shape& shape) {
  if (std::ranges::any_of(shape, [&](const Dim& size) { return assumptions.less(size, 0); })) {
    fail(blame(is_static(shape)), "expected sizes of 0 or more, got the shape {}", in_this_call(assumptions, shape));
  }
}

void check_axis(Value x, int axis) {
  if (axis < 0 || axis >= x->rank()) {
    fail(ErrorKind::kInvalidModel, "axis {} is out of range for a tensor of rank {}", axis, x->rank());
  }
}

void sort_and_check_axes(Value x, std::vector<int>& axes) {
  if (axes.empty()) fail(ErrorKind::kInvalidModel, "expected at least one axis");
  std::ranges::sort(axes);
  for (const int axis : axes) check_axis(x, axis);
  if (const auto twice = std::ranges::adjacent_find(axes); twice != axes.end()) {
    fail(ErrorKind::kInvalidModel, "axis {} is given twice", *twice);
  }
}

void check_same_type(std::string_view operation, Value a, Value b) {
  if (a->dtype != b->dtype) {
    fail(ErrorKind::kInvalidModel, "{} expected operands of one type, got {} and {}", operation, name_of(a->dtype),
         name_of(b->dtype));
  }
}

void check_type(std::string_view operation, DType type, bool is_allowed) {
  if (!is_allowed) fail(ErrorKind::kUnsupported, "{} does not apply to {} tensors", operation, name_of(type));
}

}  // namespace glowplug::ir
