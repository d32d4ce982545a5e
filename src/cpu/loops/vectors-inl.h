// What the vector loops share. Highway compiles it once for each target, which this toggling guard allows.
#if defined(GLOWPLUG_CPU_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GLOWPLUG_CPU_VECTORS_INL_H
#undef GLOWPLUG_CPU_VECTORS_INL_H
#else
#define GLOWPLUG_CPU_VECTORS_INL_H
#endif

#include <hwy/highway.h>

#include "cpu/loops/finish.h"

#define GLOWPLUG_UNROLL _Pragma("GCC unroll 16")
// For lambdas that take or return vectors.
#define GLOWPLUG_INLINE HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace glowplug::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
using Mask = hn::Mask<Floats>;
inline constexpr Floats kFloats;
inline constexpr hn::RebindToSigned<Floats> kIntegers;
inline constexpr int64_t kLanes = hn::MaxLanes(kFloats);

HWY_INLINE Vector splat(float value) { return hn::Set(kFloats, value); }

// These touch `count` elements, or a whole vector if that is fewer. Missing lanes are zero.
HWY_INLINE Vector load(const float* from, int64_t count = kLanes) {
  return HWY_LIKELY(count >= kLanes) ? hn::LoadU(kFloats, from) : hn::LoadN(kFloats, from, count);
}
HWY_INLINE void store(Vector value, float* to, int64_t count = kLanes) {
  HWY_LIKELY(count >= kLanes) ? hn::StoreU(value, kFloats, to) : hn::StoreN(value, kFloats, to, count);
}

// To the second-level cache. Any address will do.
HWY_INLINE void prefetch(uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(performance-no-int-to-ptr)
}

// Calls visit(index, count) for each vector of a row. Whole vectors get a constant count.
template <class Visit>
HWY_INLINE void for_each_vector(int64_t length, const Visit& visit) {
  int64_t index = 0;
  for (; index + kLanes <= length; index += kLanes) visit(index, kLanes);
  if (index < length) visit(index, length - index);
}

// These keep a NaN in `value`.
#if HWY_ARCH_X86  // whose minimum and maximum give the second operand if either is a NaN
HWY_INLINE Vector at_least(Vector value, Vector low) { return hn::Max(low, value); }
HWY_INLINE Vector at_most(Vector value, Vector high) { return hn::Min(high, value); }
#else
HWY_INLINE Vector at_least(Vector value, Vector low) { return hn::IfThenElse(hn::Lt(value, low), low, value); }
HWY_INLINE Vector at_most(Vector value, Vector high) { return hn::IfThenElse(hn::Gt(value, high), high, value); }
#endif

// These keep a NaN in either operand. All bits set is a NaN.
HWY_INLINE Vector maximum(Vector a, Vector b) { return hn::Or(at_least(a, b), hn::VecFromMask(kFloats, hn::IsNaN(b))); }
HWY_INLINE Vector minimum(Vector a, Vector b) { return hn::Or(at_most(a, b), hn::VecFromMask(kFloats, hn::IsNaN(b))); }

template <class T>
HWY_INLINE Vector add_as(Vector a, Vector b) {
  const hn::Rebind<T, Floats> tag;
  return hn::BitCast(kFloats, hn::Add(hn::BitCast(tag, a), hn::BitCast(tag, b)));
}

// Sums that stay in registers. Only the last vector of each row may be partial.
template <int kRows, int kVectors>
struct RegisterTile {
  Vector sums[kRows][kVectors];  // NOLINT(modernize-avoid-c-arrays): std::array drops a vector's attributes

  template <class Visit>
  HWY_INLINE void for_each(const Visit& visit) {
    GLOWPLUG_UNROLL
    for (int row = 0; row < kRows; ++row) {
      GLOWPLUG_UNROLL
      for (int vector = 0; vector < kVectors; ++vector) visit(sums[row][vector], row, vector);
    }
  }

  HWY_INLINE void fill(Vector value) {
    for_each([&](Vector& sum, int, int) GLOWPLUG_INLINE { sum = value; });
  }

  // Writes up to `columns` results in each row, from (`first_row`, `first_column`) of `out` and of the addends.
  template <class Sum = float>
  HWY_INLINE void finish(const Finish& how, Tile out, int64_t first_row, int64_t first_column, int64_t columns) {
    const int64_t last_count = columns - (kVectors - 1) * kLanes;
    const auto count = [&](int vector) GLOWPLUG_INLINE { return vector + 1 < kVectors ? kLanes : last_count; };
    for (int index = 0; index < how.addend_count; ++index) {
      const Tile addend = how.addends[index].from(first_row, first_column * kFloatBytes);
      // For integers, a - b is ~(~a + b).
      const Vector flip = hn::BitCast(kFloats, hn::Set(kIntegers, index == how.negated ? -1 : 0));
      for_each([&](Vector& sum, int row, int vector) GLOWPLUG_INLINE {
        const Vector term = load(addend.row<float>(row) + vector * kLanes, count(vector));
        sum = std::is_integral_v<Sum> ? hn::Xor(add_as<Sum>(hn::Xor(sum, flip), term), flip) : add_as<Sum>(sum, term);
      });
    }
    if (how.gate) {
      for_each([slope = splat(how.gate->slope), offset = splat(how.gate->offset)](Vector& sum, int, int)
                   GLOWPLUG_INLINE {
                     sum = hn::Mul(sum, at_most(at_least(hn::MulAdd(sum, slope, offset), splat(0)), splat(1)));
                   });
    }
    if (how.low > -kInfinity) {
      for_each([low = splat(how.low)](Vector& sum, int, int) GLOWPLUG_INLINE { sum = at_least(sum, low); });
    }
    if (how.high < kInfinity) {
      for_each([high = splat(how.high)](Vector& sum, int, int) GLOWPLUG_INLINE { sum = at_most(sum, high); });
    }
    const Tile target = out.from(first_row, first_column * kFloatBytes);
    for_each([&](Vector& sum, int row, int vector)
                 GLOWPLUG_INLINE { store(sum, target.row<float>(row) + vector * kLanes, count(vector)); });
  }
};

}  // namespace glowplug::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
