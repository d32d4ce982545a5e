#pragma once

#include "ir/interpreter/elements.h"
#include "ir/primitives.h"

// The elementwise operations on single values. Unary ones ignore `b`, and predicates give 0 or 1.
namespace glowplug::ir::interpreter {

// Only the low bits of an Integer result count, as it wraps when it is written.
double apply(ElementOp op, DType type, double a, double b);
Integer apply(ElementOp op, DType type, Integer a, Integer b);

ElementOp op_of(Combine combine);  // any but kReplace

// Calls visit with a zero of the C++ type that computes `type`.
template <class Visit>
void with_number(DType type, Visit visit) {
  if (is_float(type)) {
    visit(0.0);
  } else {
    visit(Integer{0});
  }
}

}  // namespace glowplug::ir::interpreter
