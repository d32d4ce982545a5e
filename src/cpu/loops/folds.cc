#include "cpu/loops/folds.h"

#include <cfloat>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/loops/folds.cc"
#include <hwy/foreach_target.h>

#include "cpu/loops/bundles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glowplug::cpu::HWY_NAMESPACE {
namespace {

using enum ir::Reduction;

template <ir::Reduction kReduction>
HWY_INLINE float fold_row(const float* row, int64_t length) {
  constexpr float kIdentity =
      kReduction == kSum ? 0 : (kReduction == kProduct ? 1 : (kReduction == kMin ? kInfinity : -kInfinity));
  const auto combine = [](Vector a, Vector b) GLOWPLUG_INLINE {
    if constexpr (kReduction == kSum) return hn::Add(a, b);
    if constexpr (kReduction == kProduct) return hn::Mul(a, b);
    if constexpr (kReduction == kMin) return minimum(a, b);
    if constexpr (kReduction == kMax) return maximum(a, b);
  };
  Vector total = splat(kIdentity);
  for_each_stretch(0, length, [&](auto at) GLOWPLUG_INLINE {
    total = combine(fold(combine, at.padded(at.read(row), kIdentity)), total);
  });
  if constexpr (kLanes > 8) total = combine(total, hn::Reverse(kFloats, total));
  if constexpr (kLanes > 4) total = combine(total, hn::Reverse8(kFloats, total));
  total = combine(total, hn::Reverse4(kFloats, total));
  return hn::GetLane(combine(total, hn::Reverse2(kFloats, total)));
}

// If the extreme is a NaN, the first NaN is wanted, and otherwise there is none.
HWY_INLINE int64_t find(float extreme, const float* row, int64_t length) {
  for (int64_t at = 0;; at += kLanes) {
    const Vector x = load(row + at, length - at);
    const intptr_t lane = hn::FindFirstTrue(kFloats, hn::Or(hn::Eq(x, splat(extreme)), hn::IsNaN(x)));
    if (lane >= 0) return at + lane;
  }
}

template <ir::Reduction kReduction, bool kPosition = false>
void fold_each(Tile in, Tile out, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    const float total = fold_row<kReduction>(in.row<float>(row), columns);
    if constexpr (kPosition) {
      *out.row<int64_t>(row) = find(total, in.row<float>(row), columns);
    } else {
      *out.row<float>(row) = total;
    }
  }
}

void fold_floats(ir::Reduction reduction, Tile in, Tile out, int64_t rows, int64_t columns) {
  switch (reduction) {
    case kProduct: return fold_each<kProduct>(in, out, rows, columns);
    case kMin: return fold_each<kMin>(in, out, rows, columns);
    case kMax: return fold_each<kMax>(in, out, rows, columns);
    case kArgMin: return fold_each<kMin, true>(in, out, rows, columns);
    case kArgMax: return fold_each<kMax, true>(in, out, rows, columns);
    default: return fold_each<kSum>(in, out, rows, columns);
  }
}

void drop_negligible(std::span<float> values) {
  constexpr float kOrdinary = 0x1p-30F;
  const auto is_tiny = [](Vector x) GLOWPLUG_INLINE { return hn::Lt(hn::Abs(x), splat(FLT_MIN)); };
  Vector largest = splat(0);
  Vector tiny_bits = splat(0);
  for_each_vector(std::ssize(values), [&](int64_t at, int64_t count) GLOWPLUG_INLINE {
    const Vector size = hn::Abs(load(values.data() + at, count));
    largest = at_least(largest, size);
    tiny_bits = hn::Or(tiny_bits, hn::IfThenElseZero(is_tiny(size), size));
  });
  if (hn::AllTrue(kFloats, hn::Eq(tiny_bits, splat(0)))) return;
  if (!(hn::ReduceMax(kFloats, largest) >= kOrdinary)) return;
  for_each_vector(std::ssize(values), [&](int64_t at, int64_t count) GLOWPLUG_INLINE {
    const Vector x = load(values.data() + at, count);
    store(hn::IfThenZeroElse(is_tiny(x), x), values.data() + at, count);
  });
}

}  // namespace
}  // namespace glowplug::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glowplug::cpu {

HWY_EXPORT(drop_negligible);
void drop_negligible(std::span<float> values) { HWY_DYNAMIC_DISPATCH(drop_negligible)(values); }

HWY_EXPORT(fold_floats);
void fold_floats(ir::Reduction reduction, Tile in, Tile out, int64_t rows, int64_t columns) {
  HWY_DYNAMIC_DISPATCH(fold_floats)(reduction, in, out, rows, columns);
}

}  // namespace glowplug::cpu
#endif
