// The functions that models spend time in, on bundles of any fp32 values. The polynomials are minimax fits.
#if defined(GLOWPLUG_CPU_ACTIVATIONS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GLOWPLUG_CPU_ACTIVATIONS_INL_H
#undef GLOWPLUG_CPU_ACTIVATIONS_INL_H
#else
#define GLOWPLUG_CPU_ACTIVATIONS_INL_H
#endif

#include <numbers>

#include "cpu/loops/bundles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glowplug::cpu::HWY_NAMESPACE {

// The highest power comes first.
template <class B, class... Rest>
HWY_INLINE B polynomial(const B& x, float leading, float second, Rest... rest) {
  B sum = mul_add(x, leading, second);
  ((sum = mul_add(sum, x, rest)), ...);
  return sum;
}

// Sums with this have no fraction, and their low bits hold an exponent with fp32's bias.
inline constexpr float kRounder = 0x1.8p23F + 127;

// A power of two, as a factor near 1 and a whole exponent plus kRounder.
template <class B>
struct Power {
  B factor;
  B rounded;

  HWY_INLINE Power(const B& fraction, const B& rounded)
      : factor(polynomial(fraction, 0.00015353381F, 0.00133988812F, 0.00961843735F, 0.0555033245F, 0.240226479F,
                          0.693147203F, 1.F)),
        rounded(rounded) {}

  // For exponents from -127, which gives 0, to 128, which gives infinity.
  HWY_INLINE B flushed() const {
    const auto as_exponent = [](Vector bits) GLOWPLUG_INLINE {
      return hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Floats>(), bits)));
    };
    return mul(factor, each(as_exponent, rounded));
  }
};

template <class B>
HWY_INLINE Power<B> power_of_e(const B& x) {
  constexpr float kHigh = std::numbers::log2e_v<float>;
  constexpr float kLow = std::numbers::log2e - kHigh;
  const B rounded = mul_add(x, kHigh, kRounder);
  const B whole = sub(rounded, kRounder);
  if constexpr (HWY_NATIVE_FMA) return {mul_add(x, kLow, mul_sub(x, kHigh, whole)), rounded};
  // ln 2 in two parts, the first short enough for an exact product.
  return {mul(mul_add(whole, 2.12194440e-4F, mul_add(whole, -0.693359375F, x)), kHigh), rounded};
}

// For x up to 0, or NaN. What would be subnormal is 0: some processors take a hundred cycles to make such numbers.
template <class B>
HWY_INLINE B exp_of_negative(const B& x) {
  return power_of_e(at_least(x, -88.F)).flushed();
}

template <class B>
HWY_INLINE B exponential(const B& x) {
  Power<B> power = power_of_e(at_most(at_least(x, -105.F), 89.F));
  // Two steps, since one cannot reach the subnormal numbers or the largest ones.
  const B whole = sub(power.rounded, kRounder);
  power.rounded = mul_add(whole, 0.5F, kRounder);
  power.factor = power.flushed();
  power.rounded = add(sub(whole, sub(power.rounded, kRounder)), kRounder);
  return power.flushed();
}

template <class B>
HWY_INLINE B sigmoid(const B& x) {
  const auto ratio = [](Vector value, Vector small) GLOWPLUG_INLINE {
    const Vector top = hn::IfNegativeThenElse(value, small, splat(1));
    const Vector bottom = hn::Add(small, splat(1));
    if constexpr (HWY_TARGET > HWY_AVX3) return hn::Div(top, bottom);
    // The estimate has 14 bits there, so one correction is enough.
    const Vector inverse = hn::ApproximateReciprocal(bottom);
    const Vector estimate = hn::Mul(top, inverse);
    return hn::MulAdd(hn::NegMulAdd(estimate, bottom, top), inverse, estimate);
  };
  return each(ratio, x, exp_of_negative(each([](Vector v) GLOWPLUG_INLINE { return hn::Or(v, splat(-0.F)); }, x)));
}

// x * sigmoid(x). Beyond the bounds the power is 0 or infinite.
template <class B>
HWY_INLINE B swish(const B& x) {
  const Power<B> power = power_of_e(mul(at_most(at_least(x, -89.F), 88.F), -1.F));
  return div(x, add(power.flushed(), 1.F));
}

// The chance that a standard normal variable exceeds x >= 0. The relative error is under 1e-5 up to x = 5, and further
// out the result is within 1e-12.
template <class B>
HWY_INLINE B normal_tail(const B& x) {
  const B exponent =
      at_least(polynomial(x, -3.18097514e-08F, 9.18830182e-07F, -1.14271306e-05F, 7.80560334e-05F, -0.000281571544F,
                          -2.8831432e-06F, 0.00695756269F, -0.0524522435F, -0.459216428F, -1.15110473F, -1.F),
               -127.F);
  const B rounded = add(exponent, kRounder);
  return Power<B>(sub(exponent, sub(rounded, kRounder)), rounded).flushed();
}

template <class B>
HWY_INLINE B gelu(const B& x) {
  const auto weigh = [](Vector value, Vector tail) GLOWPLUG_INLINE {
    return hn::Mul(value, hn::IfNegativeThenElse(value, tail, hn::Sub(splat(1), tail)));
  };
  return each(weigh, x, normal_tail(magnitude(x)));
}

template <class B>
HWY_INLINE B gelu_tanh(const B& x) {
  constexpr float kSlope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return mul(x, sigmoid(mul(x, polynomial(mul(x, x), 0.044715F * kSlope, kSlope))));
}

template <class B>
HWY_INLINE B error_function(const B& x) {
  const B near_zero = mul(x, polynomial(mul(x, x), 7.85385346e-05F, -0.000801019138F, 0.00518832728F, -0.026853811F,
                                        0.112835854F, -0.37612626F, 1.12837911F));
  const B far = mul_add(normal_tail(mul(magnitude(x), std::numbers::sqrt2_v<float>)), -2.F, 1.F);
  const auto choose = [](Vector value, Vector near, Vector size) GLOWPLUG_INLINE {
    return hn::IfThenElse(hn::Ge(hn::Abs(value), splat(1)), hn::CopySign(size, value), near);
  };
  return each(choose, x, near_zero, far);
}

// The ratio passes 1 before the limit, so large inputs give exactly 1.
template <class B>
HWY_INLINE B hyperbolic_tangent(const B& unbounded) {
  const B x = at_most(at_least(unbounded, -9.5F), 9.5F);
  const B square = mul(x, x);
  const B ratio = div(mul(x, polynomial(square, 1.32427091e-08F, 2.05339799e-05F, 0.00349128344F, 0.133774938F, 1.F)),
                      polynomial(square, 7.73240122e-07F, 0.000327840967F, 0.0258608876F, 0.467108141F, 1.F));
  return at_most(at_least(ratio, -1.F), 1.F);
}

}  // namespace glowplug::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
