// The functions that models spend time in, right for every fp32 input. The polynomials are minimax fits.
#if defined(GLOWPLUG_CPU_ACTIVATIONS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GLOWPLUG_CPU_ACTIVATIONS_INL_H
#undef GLOWPLUG_CPU_ACTIVATIONS_INL_H
#else
#define GLOWPLUG_CPU_ACTIVATIONS_INL_H
#endif

#include <numbers>

#include "cpu/loops/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glowplug::cpu::HWY_NAMESPACE {

// The highest power comes first.
template <class... Rest>
HWY_INLINE Vector polynomial(Vector x, float leading, Rest... rest) {
  Vector sum = splat(leading);
  ((sum = hn::MulAdd(sum, x, splat(rest))), ...);
  return sum;
}

// For x below 90, -infinity or NaN.
HWY_INLINE Vector exp_of_small(Vector x) {
  x = at_least(x, splat(-105));
  const Vector rounder = splat(0x1.8p23F);  // sums with it have no fraction, and hold an integer in their low bits
  const Vector shifted = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), rounder);
  const Vector twos = hn::Sub(shifted, rounder);
  // ln 2 in two parts, the first short enough for an exact product.
  const Vector rest = hn::MulAdd(twos, splat(2.12194440e-4F), hn::MulAdd(twos, splat(-0.693359375F), x));
  const Vector near_one = polynomial(rest, 0.00139013072F, 0.00836321432F, 0.0416668542F, 0.166665763F, 0.5F, 1.F, 1.F);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  return hn::MulByFloorPow2(near_one, twos);
#else
  // Two factors, since one cannot reach the subnormal numbers.
  const hn::RebindToSigned<Floats> ints;
  const auto biased = hn::Sub(hn::BitCast(ints, shifted), hn::BitCast(ints, hn::Sub(rounder, splat(2 * 127))));
  const auto half = hn::ShiftRight<1>(biased);
  return hn::Mul(hn::Mul(near_one, hn::BitCast(kFloats, hn::ShiftLeft<23>(half))),
                 hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::Sub(biased, half))));
#endif
}

HWY_INLINE Vector exponential(Vector x) { return exp_of_small(at_most(x, splat(89))); }

HWY_INLINE Vector sigmoid(Vector x) {
  const Vector small = exp_of_small(hn::Neg(hn::Abs(x)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, splat(0)), small, splat(1)), hn::Add(small, splat(1)));
}

// exp(x^2 / 2) times the chance that a standard normal variable exceeds x, for x from 0 to 14.5.
HWY_INLINE Vector scaled_normal_tail(Vector x) {
  const Vector t = hn::Div(splat(1), hn::MulAdd(x, splat(0.3F), splat(1)));
  return hn::Mul(t, polynomial(t, 0.035424009F, -0.156159505F, 0.204558447F, -0.0520354025F, 0.127692431F, 0.100175776F,
                               0.120712161F, 0.119632006F));
}

HWY_INLINE Vector normal_tail(Vector x) {
  x = at_most(x, splat(14.5F));  // the result is 0 from here on
  const Vector half = hn::Mul(x, splat(-0.5F));
  const Vector exponent = hn::Mul(half, x);
  const Vector rounding_error = hn::MulSub(half, x, exponent);  // exp would magnify it
  const Vector tail = hn::Mul(exp_of_small(exponent), scaled_normal_tail(x));
  return hn::MulAdd(tail, rounding_error, tail);
}

HWY_INLINE Vector gelu(Vector x) {
  const Vector tail = normal_tail(hn::Abs(x));
  return hn::Mul(x, hn::IfThenElse(hn::Lt(x, splat(0)), tail, hn::Sub(splat(1), tail)));
}

HWY_INLINE Vector gelu_tanh(Vector x) {
  constexpr float kSlope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return hn::Mul(x, sigmoid(hn::Mul(x, polynomial(hn::Mul(x, x), 0.044715F * kSlope, kSlope))));
}

HWY_INLINE Vector error_function(Vector x) {
  const Vector near_zero = hn::Mul(x, polynomial(hn::Mul(x, x), 7.85385346e-05F, -0.000801019138F, 0.00518832728F,
                                                 -0.026853811F, 0.112835854F, -0.37612626F, 1.12837911F));
  const Vector tail = normal_tail(hn::Mul(hn::Abs(x), splat(std::numbers::sqrt2_v<float>)));
  const Vector far = hn::CopySign(hn::MulAdd(tail, splat(-2), splat(1)), x);
  return hn::IfThenElse(hn::Ge(hn::Abs(x), splat(1)), far, near_zero);
}

}  // namespace glowplug::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
