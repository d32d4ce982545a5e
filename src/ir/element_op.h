#pragma once

#include <cstdint>
#include <string_view>

#include "core/dtype.h"

// The elementwise operations: enumerator, name of the function that computes it in each back end, and arity.
//
// Operands have the result's type, except that cast's operand is of any type, select's first is bool, and the
// predicates (isnan, isinf and the comparisons) give bool. Floats narrower than fp32 are computed in fp32 and rounded
// after each operation. Integers wrap, and never trap:
//   div, rem     truncate as C does (rem is fmod for floats); x / 0 and x % 0 are 0; MIN / -1 wraps
//   mod          takes the divisor's sign, as Python does
//   min, max     give NaN if either operand is NaN
//   pow          on integers multiplies; a negative exponent gives 0 unless the base is 1 or -1
//   round        ties to even
//   bit_*        are the logical operations on bool
//   shift_*      by the type's width or more (or a negative count) shift everything out
//   cast         float to integer truncates through a saturating int64 (uint64 for that type), NaN giving 0, and
//                then wraps; anything to bool is `!= 0`
#define GLOWPLUG_ELEMENT_OPS(X)  \
  X(kCast, cast, 1)              \
  X(kNeg, neg, 1)                \
  X(kAbs, abs, 1)                \
  X(kSign, sign, 1)              \
  X(kFloor, floor, 1)            \
  X(kCeil, ceil, 1)              \
  X(kRound, round, 1)            \
  X(kSqrt, sqrt, 1)              \
  X(kExp, exp, 1)                \
  X(kExpm1, expm1, 1)            \
  X(kLog, log, 1)                \
  X(kLog1p, log1p, 1)            \
  X(kSin, sin, 1)                \
  X(kCos, cos, 1)                \
  X(kTan, tan, 1)                \
  X(kAsin, asin, 1)              \
  X(kAcos, acos, 1)              \
  X(kAtan, atan, 1)              \
  X(kSinh, sinh, 1)              \
  X(kCosh, cosh, 1)              \
  X(kTanh, tanh, 1)              \
  X(kAsinh, asinh, 1)            \
  X(kAcosh, acosh, 1)            \
  X(kAtanh, atanh, 1)            \
  X(kErf, erf, 1)                \
  X(kSigmoid, sigmoid, 1)        \
  X(kGelu, gelu, 1)              \
  X(kGeluTanh, gelu_tanh, 1)     \
  X(kIsNan, isnan, 1)            \
  X(kIsInf, isinf, 1)            \
  X(kNot, bit_not, 1)            \
  X(kAdd, add, 2)                \
  X(kSub, sub, 2)                \
  X(kMul, mul, 2)                \
  X(kDiv, div, 2)                \
  X(kRem, rem, 2)                \
  X(kMod, mod, 2)                \
  X(kPow, pow, 2)                \
  X(kMin, min, 2)                \
  X(kMax, max, 2)                \
  X(kAnd, bit_and, 2)            \
  X(kOr, bit_or, 2)              \
  X(kXor, bit_xor, 2)            \
  X(kShiftLeft, shift_left, 2)   \
  X(kShiftRight, shift_right, 2) \
  X(kEqual, equal, 2)            \
  X(kLess, less, 2)              \
  X(kLessEqual, less_equal, 2)   \
  X(kSelect, select, 3)

namespace glowplug::ir {

enum class ElementOp : uint8_t {
#define GLOWPLUG_ENUMERATOR(enumerator, name, arity) enumerator,
  GLOWPLUG_ELEMENT_OPS(GLOWPLUG_ENUMERATOR)
#undef GLOWPLUG_ENUMERATOR
};

std::string_view name_of(ElementOp op);
int arity_of(ElementOp op);
bool is_predicate(ElementOp op);
// Whether `op` is defined on operands of this type (for select, on its arms).
bool applies_to(ElementOp op, DType type);

}  // namespace glowplug::ir
