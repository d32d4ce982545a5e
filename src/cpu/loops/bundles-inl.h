// A few vectors that go through a long formula in step. One alone would wait for each result in turn.
#if defined(GLOWPLUG_CPU_BUNDLES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GLOWPLUG_CPU_BUNDLES_INL_H
#undef GLOWPLUG_CPU_BUNDLES_INL_H
#else
#define GLOWPLUG_CPU_BUNDLES_INL_H
#endif

#include "cpu/loops/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glowplug::cpu::HWY_NAMESPACE {

template <int kParts>
struct Bundle {
  Vector parts[kParts];  // NOLINT(modernize-avoid-c-arrays): std::array drops a vector's attributes
};

// A float or a single vector stands for every part of a bundle.
HWY_INLINE Vector part_of(float value, int /*index*/) { return splat(value); }
HWY_INLINE Vector part_of(Vector value, int /*index*/) { return value; }
template <int kParts>
HWY_INLINE Vector part_of(const Bundle<kParts>& bundle, int index) {
  return bundle.parts[index];
}

template <class Function, int kParts, class... Rest>
HWY_INLINE Bundle<kParts> each(const Function& function, const Bundle<kParts>& first, const Rest&... rest) {
  Bundle<kParts> result;
  GLOWPLUG_UNROLL
  for (int index = 0; index < kParts; ++index) {
    result.parts[index] = function(first.parts[index], part_of(rest, index)...);
  }
  return result;
}

#define GLOWPLUG_LIFT(name, function)                                                      \
  template <int kParts, class... Rest>                                                     \
  HWY_INLINE Bundle<kParts> name(const Bundle<kParts>& first, const Rest&... rest) {       \
    return each([](auto... x) GLOWPLUG_INLINE { return function(x...); }, first, rest...); \
  }
GLOWPLUG_LIFT(add, hn::Add)
GLOWPLUG_LIFT(sub, hn::Sub)
GLOWPLUG_LIFT(mul, hn::Mul)
GLOWPLUG_LIFT(div, hn::Div)
GLOWPLUG_LIFT(mul_add, hn::MulAdd)
GLOWPLUG_LIFT(mul_sub, hn::MulSub)
GLOWPLUG_LIFT(magnitude, hn::Abs)
GLOWPLUG_LIFT(at_least, at_least)
GLOWPLUG_LIFT(at_most, at_most)
#undef GLOWPLUG_LIFT

// Combines a bundle's parts as a tree, so that a running total waits for only one step.
template <int kFirst = 0, int kCount = -1, class Function, int kParts>
HWY_INLINE Vector fold(const Function& function, const Bundle<kParts>& bundle) {
  constexpr int kSize = kCount < 0 ? kParts : kCount;
  if constexpr (kSize == 1) {
    return bundle.parts[kFirst];
  } else {
    return function(fold<kFirst, kSize / 2>(function, bundle), fold<kFirst + kSize / 2, kSize / 2>(function, bundle));
  }
}

// The elements of a row that one bundle holds. Only a single vector may be partial.
template <int kParts>
struct Stretch {
  int64_t start;
  int64_t lanes = kLanes;

  HWY_INLINE Bundle<kParts> read(const float* row) const {
    Bundle<kParts> bundle;
    GLOWPLUG_UNROLL
    for (int index = 0; index < kParts; ++index) bundle.parts[index] = load(row + start + index * kLanes, lanes);
    return bundle;
  }
  HWY_INLINE void write(const Bundle<kParts>& bundle, float* row) const {
    GLOWPLUG_UNROLL
    for (int index = 0; index < kParts; ++index) store(bundle.parts[index], row + start + index * kLanes, lanes);
  }
  // With `padding` in the lanes that lie past the row.
  HWY_INLINE Bundle<kParts> padded(Bundle<kParts> bundle, float padding) const {
    if (lanes < kLanes) bundle.parts[0] = hn::IfThenElse(hn::FirstN(kFloats, lanes), bundle.parts[0], splat(padding));
    return bundle;
  }
};

// Calls visit(stretch) over the elements from `start` to `end`.
template <int kParts = 4, class Visit>
HWY_INLINE void for_each_stretch(int64_t start, int64_t end, const Visit& visit) {
  for (; start + kParts * kLanes <= end; start += kParts * kLanes) visit(Stretch<kParts>{start});
  for (; start < end; start += kLanes) visit(Stretch<1>{start, end - start});
}

}  // namespace glowplug::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
