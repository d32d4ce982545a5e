// The elementwise operations of ir/element_op.h, on the types that registers hold.
#pragma once

#include "memory.cuh"

// Of the row that an epilogue is in, where it applies a layer norm.
struct RowMoments {
  float mean;
  float inverse_deviation;
};

namespace op {

template <class T>
constexpr bool kSigned = T(-1) < T(0);
// Unsigned arithmetic wraps; signed overflow would be undefined.
template <class T>
using Wrapping = typename Choose<kFloat<T>, T, typename Choose<sizeof(T) == 8, u64, u32>::Type>::Type;

#define GLOWPLUG_FROM_LIBRARY(name, function)             \
  DEVICE float name(float x) { return ::function##f(x); } \
  DEVICE double name(double x) { return ::function(x); }
GLOWPLUG_FROM_LIBRARY(floor, floor)
GLOWPLUG_FROM_LIBRARY(ceil, ceil)
GLOWPLUG_FROM_LIBRARY(round, rint)
GLOWPLUG_FROM_LIBRARY(abs, fabs)
GLOWPLUG_FROM_LIBRARY(sqrt, sqrt)
GLOWPLUG_FROM_LIBRARY(exp, exp)
GLOWPLUG_FROM_LIBRARY(expm1, expm1)
GLOWPLUG_FROM_LIBRARY(log, log)
GLOWPLUG_FROM_LIBRARY(log1p, log1p)
GLOWPLUG_FROM_LIBRARY(sin, sin)
GLOWPLUG_FROM_LIBRARY(cos, cos)
GLOWPLUG_FROM_LIBRARY(tan, tan)
GLOWPLUG_FROM_LIBRARY(asin, asin)
GLOWPLUG_FROM_LIBRARY(acos, acos)
GLOWPLUG_FROM_LIBRARY(atan, atan)
GLOWPLUG_FROM_LIBRARY(sinh, sinh)
GLOWPLUG_FROM_LIBRARY(cosh, cosh)
GLOWPLUG_FROM_LIBRARY(tanh, tanh)
GLOWPLUG_FROM_LIBRARY(asinh, asinh)
GLOWPLUG_FROM_LIBRARY(acosh, acosh)
GLOWPLUG_FROM_LIBRARY(atanh, atanh)
GLOWPLUG_FROM_LIBRARY(erf, erf)
GLOWPLUG_FROM_LIBRARY(erfc, erfc)

#define GLOWPLUG_UNARY(name, Result, ...) \
  template <class T>                      \
  DEVICE Result name(T x) {               \
    __VA_ARGS__;                          \
  }
#define GLOWPLUG_BINARY(name, Result, ...) \
  template <class T>                       \
  DEVICE Result name(T a, T b) {           \
    __VA_ARGS__;                           \
  }

GLOWPLUG_UNARY(floor, T, return x)
GLOWPLUG_UNARY(ceil, T, return x)
GLOWPLUG_UNARY(round, T, return x)
GLOWPLUG_UNARY(neg, T, return T(-Wrapping<T>(x)))
GLOWPLUG_UNARY(abs, T, return x < T(0) ? neg(x) : x)
GLOWPLUG_UNARY(sign, T, return x > T(0) ? T(1) : x < T(0) ? T(-1) : x)
GLOWPLUG_UNARY(isnan, bool, return x != x)
GLOWPLUG_UNARY(isinf, bool, return x == x && x - x != T(0))
GLOWPLUG_UNARY(bit_not, T, return kSame<T, bool> ? T(!x) : T(~Wrapping<T>(x)))
GLOWPLUG_UNARY(sigmoid, T, const T e = exp(-abs(x)); return (x < T(0) ? e : T(1)) / (T(1) + e))
GLOWPLUG_UNARY(gelu, T, return T(0.5) * x * erfc(x * T(-0.70710678118654752440)))
GLOWPLUG_UNARY(gelu_tanh, T, return x * sigmoid(x * (T(1.59576912160573071176) + T(0.07135481627260024878) * x * x)))

GLOWPLUG_BINARY(add, T, return T(Wrapping<T>(a) + Wrapping<T>(b)))
GLOWPLUG_BINARY(sub, T, return T(Wrapping<T>(a) - Wrapping<T>(b)))
GLOWPLUG_BINARY(min, T, return a < b || a != a ? a : b)
GLOWPLUG_BINARY(max, T, return a > b || a != a ? a : b)
DEVICE float max(float a, float b) { return extreme<true>(a, b); }
DEVICE float min(float a, float b) { return extreme<false>(a, b); }
GLOWPLUG_BINARY(bit_and, T, return T(a & b))
GLOWPLUG_BINARY(bit_or, T, return T(a | b))
GLOWPLUG_BINARY(bit_xor, T, return T(a ^ b))
GLOWPLUG_BINARY(shift_left, T, return u64(b) < sizeof(T) * 8 ? T(Wrapping<T>(a) << b) : T(0))
GLOWPLUG_BINARY(shift_right, T, return u64(b) < sizeof(T) * 8 ? T(a >> b) : a < T(0) ? T(-1) : T(0))
GLOWPLUG_BINARY(equal, bool, return a == b)
GLOWPLUG_BINARY(less, bool, return a < b)
GLOWPLUG_BINARY(less_equal, bool, return a <= b)

// A product that the model rounds stays rounded: floor(x * scale - offset) must not depend on what gets fused.
template <class T>
DEVICE T mul(T a, T b) {
  if constexpr (kFloat<T>)
    return multiply_rounded(a, b);
  else
    return T(Wrapping<T>(a) * Wrapping<T>(b));
}

template <class T>
DEVICE T div(T a, T b) {
  if constexpr (kFloat<T>)
    return a / b;
  else
    return b == T(0) ? T(0) : kSigned<T> && b == T(-1) ? neg(a) : T(a / b);
}

DEVICE float rem(float a, float b) { return ::fmodf(a, b); }
DEVICE double rem(double a, double b) { return ::fmod(a, b); }
GLOWPLUG_BINARY(rem, T, return b == T(0) || (kSigned<T> && b == T(-1)) ? T(0) : T(a % b))
GLOWPLUG_BINARY(mod, T, const T r = rem(a, b); return r != T(0) && (r < T(0)) != (b < T(0)) ? add(r, b) : r)

DEVICE float pow(float a, float b) { return ::powf(a, b); }
DEVICE double pow(double a, double b) { return ::pow(a, b); }
template <class T>
DEVICE T pow(T base, T exponent) {
  if (exponent < T(0) && abs(base) != T(1)) return T(0);
  T result = 1;
  for (u64 bits = u64(exponent); bits != 0; bits >>= 1, base = mul(base, base)) {
    if (bits & 1) result = mul(result, base);
  }
  return result;
}

template <class T>
DEVICE T select(bool condition, T a, T b) {
  return condition ? a : b;
}

// The float whose rounding to a narrower type is that of `x` itself: an inexact result gets an odd last bit.
template <class From>
DEVICE float rounded_to_odd(From x) {
  const float nearest = float(x);
  const double error = double(x) - double(nearest);
  if (!(error < 0 || error > 0) || isinf(nearest) || bits_of(nearest) % 2 == 1) return nearest;
  return float_from_bits(bits_of(nearest) + ((error < 0) == (x < From(0)) ? 1 : -1));
}

template <class To, class From>
DEVICE Computed<To> cast(From x) {
  if constexpr (kSame<To, bool>) {
    return x != From(0);
  } else if constexpr (kSmall<To> && !kFloat<Computed<To>>) {
    return widen(narrow<To>(cast<Computed<To>>(x)));
  } else if constexpr (kSmall<To>) {
    // A cast saturates, even where the type has an infinity.
    return widen(narrow<To>(min(max(rounded_to_odd(x), -3e38F), 3e38F)));
  } else if constexpr (kNarrowFloat<To>) {
    if constexpr (kSame<From, float> || sizeof(From) <= 2)
      return widen(narrow<To>(float(x)));
    else
      return widen(narrow<To>(rounded_to_odd(x)));
  } else if constexpr (kFloat<To> || !kFloat<From>) {
    return To(x);
  } else if constexpr (kSame<To, u64>) {
    return !(x > From(0)) ? 0 : x >= From(0x1p64) ? ~0ULL : u64(x);
  } else {
    constexpr u64 kSmallest = 1ULL << 63;
    if (abs(x) < From(0x1p31)) return To(i32(x));
    return To(x != x ? 0 : x >= From(0x1p63) ? i64(kSmallest - 1) : x <= From(-0x1p63) ? i64(kSmallest) : i64(x));
  }
}

// x / scale, correctly rounded wherever that is small enough for a byte. The bound keeps an infinite x from giving NaN.
DEVICE float steps_of(float x, float scale, float reciprocal) {
  const float estimate = multiply_rounded(x, reciprocal);
  return fmaf(fminf(fmaxf(fmaf(-estimate, scale, x), -scale), scale), reciprocal, estimate);
}

}  // namespace op

// Quicker forms, for results that are about to be rounded to fp16 or to bytes. Their absolute error is under 3e-5.
namespace quick {

constexpr float kLog2E = 1.44269504F;

DEVICE float logistic_base2(float x) { return quick_reciprocal(1.0F + quick_exp2(-x)); }
DEVICE float sigmoid(float x) { return logistic_base2(x * kLog2E); }
DEVICE float gelu_tanh(float x) {
  return x * logistic_base2(x * (1.59576912F * kLog2E + 0.0713548163F * kLog2E * x * x));
}
// The logit of the normal distribution function, as an odd polynomial fitted to minimise GELU's largest error.
DEVICE float gelu(float x) {
  const float square = fminf(x * x, 50.0F);
  return x * logistic_base2(x * (2.30138213F + square * (0.10648646F + square * -0.000956835398F)));
}
DEVICE float mul(float a, float b) { return a * b; }
DEVICE float steps_of(float x, float, float reciprocal) { return x * reciprocal; }

}  // namespace quick
