// Powers that multiplications and square roots give for much less.
#include <limits>

#include "passes/rewrites/match.h"
#include "passes/rewrites/rules.h"

namespace glowplug::passes {
namespace {

using ir::Value;
using enum ir::ElementOp;

// Unlike sqrt, pow takes -0 to +0 and -inf to +inf.
Value half_power(ir::Builder& builder, Value x) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  Value is_lowest = builder.map(kEqual, {x, builder.scalar(x->dtype, -kInfinity)});
  return builder.map(kSelect,
                     {is_lowest, builder.scalar(x->dtype, kInfinity), builder.map(kAbs, {builder.map(kSqrt, {x})})});
}

}  // namespace

Value expand_power(Rewriter& rewriter, Value node) {
  // The 8-bit floats are too coarse to round twice.
  if (!is_op(node, kPow) || (is_float(node->dtype) && bits_of(node->dtype) < 16)) return nullptr;
  const auto exponent = number_of(node->operands[1]);
  ir::Builder& builder = rewriter.builder();
  Value x = rewriter[node->operands[0]];
  const auto square = [&](Value value) { return builder.map(kMul, {value, value}); };
  const auto reciprocal = [&](Value value) { return builder.map(kDiv, {builder.scalar(x->dtype, 1), value}); };
  if (exponent == 2) return square(x);
  if (exponent == 3) return builder.map(kMul, {square(x), x});
  if (exponent == 4) return square(square(x));
  if (exponent == -1) return reciprocal(x);
  if (exponent == 0.5) return half_power(builder, x);
  if (exponent == -0.5) return reciprocal(half_power(builder, x));
  return nullptr;
}

}  // namespace glowplug::passes
