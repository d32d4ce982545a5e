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
HWY_INLINE Vector combine(Vector a, Vector b) {
  if constexpr (kReduction == kSum) return hn::Add(a, b);
  if constexpr (kReduction == kProduct) return hn::Mul(a, b);
  if constexpr (kReduction == kMin) return minimum(a, b);
  if constexpr (kReduction == kMax) return maximum(a, b);
}

template <ir::Reduction kReduction>
HWY_INLINE float fold_row(const float* row, int64_t length) {
  constexpr bool kIsExtreme = kReduction == kMin || kReduction == kMax;
  constexpr float kIdentity =
      kReduction == kSum ? 0 : (kReduction == kProduct ? 1 : (kReduction == kMin ? kInfinity : -kInfinity));
  // The processor's own extremes may lose a NaN, so those are looked for apart.
  const auto with = [](Vector a, Vector b) GLOWPLUG_INLINE {
    return !kIsExtreme ? combine<kReduction>(a, b) : (kReduction == kMin ? hn::Min(a, b) : hn::Max(a, b));
  };
  Vector total = splat(kIdentity);
  Mask has_nan = hn::MaskFalse(kFloats);
  for_each_stretch(0, length, [&]<int kParts>(Stretch<kParts> at) GLOWPLUG_INLINE {
    const Bundle<kParts> values = at.padded(at.read(row), kIdentity);
    for (int part = 0; kIsExtreme && part < kParts; part += 2) {
      has_nan = hn::Or(has_nan, hn::IsEitherNaN(values.parts[part], values.parts[(part + 1) % kParts]));
    }
    total = with(fold(with, values), total);
  });
  if (kIsExtreme && !hn::AllFalse(kFloats, has_nan)) return std::numeric_limits<float>::quiet_NaN();
  if constexpr (kLanes > 8) total = with(total, hn::Reverse(kFloats, total));
  if constexpr (kLanes > 4) total = with(total, hn::Reverse8(kFloats, total));
  total = with(total, hn::Reverse4(kFloats, total));
  return hn::GetLane(with(total, hn::Reverse2(kFloats, total)));
}

// Gives each lane a row, and says how many rows it has done.
template <ir::Reduction kReduction>
int64_t fold_short_rows(Tile in, Tile out, int64_t rows, int64_t columns) {
  constexpr int64_t kFarthest = 1 << 20;
  if (columns > kLanes / 2 || in.pitch < 0 || in.pitch > kFarthest) return 0;
  const auto offsets = hn::Mul(hn::Iota(kIntegers, 0), hn::Set(kIntegers, static_cast<int32_t>(in.pitch)));
  int64_t row = 0;
  for (; row + kLanes <= rows; row += kLanes) {
    Vector total = hn::GatherOffset(kFloats, in.row<float>(row), offsets);
    for (int64_t column = 1; column < columns; ++column) {
      total = combine<kReduction>(total, hn::GatherOffset(kFloats, in.row<float>(row) + column, offsets));
    }
    std::array<float, kLanes> totals;
    store(total, totals.data());
    for (int64_t lane = 0; lane < kLanes; ++lane) *out.row<float>(row + lane) = totals[lane];
  }
  return row;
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
  for (int64_t row = kPosition ? 0 : fold_short_rows<kReduction>(in, out, rows, columns); row < rows; ++row) {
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

template <ir::Reduction kReduction>
void fold_eight_rows(Tile in, Tile out, int64_t rows, int64_t columns) {
  const auto with = [](Vector a, Vector b) GLOWPLUG_INLINE { return combine<kReduction>(a, b); };
  for (int64_t row = 0; row < rows; ++row) {
    for_each_vector(columns, [&](int64_t at, int64_t count) GLOWPLUG_INLINE {
      const auto pair = [&](int64_t first) GLOWPLUG_INLINE {
        return with(load(in.row<float>(row * 8 + first) + at, count),
                    load(in.row<float>(row * 8 + first + 1) + at, count));
      };
      store(with(with(pair(0), pair(2)), with(pair(4), pair(6))), out.row<float>(row) + at, count);
    });
  }
}

void fold_float_rows(ir::Reduction reduction, Tile in, Tile out, int64_t rows, int64_t columns) {
  switch (reduction) {
    case kProduct: return fold_eight_rows<kProduct>(in, out, rows, columns);
    case kMin: return fold_eight_rows<kMin>(in, out, rows, columns);
    case kMax: return fold_eight_rows<kMax>(in, out, rows, columns);
    default: return fold_eight_rows<kSum>(in, out, rows, columns);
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

HWY_EXPORT(fold_float_rows);
void fold_float_rows(ir::Reduction reduction, Tile in, Tile out, int64_t rows, int64_t columns) {
  HWY_DYNAMIC_DISPATCH(fold_float_rows)(reduction, in, out, rows, columns);
}

HWY_EXPORT(fold_floats);
void fold_floats(ir::Reduction reduction, Tile in, Tile out, int64_t rows, int64_t columns) {
  HWY_DYNAMIC_DISPATCH(fold_floats)(reduction, in, out, rows, columns);
}

}  // namespace glowplug::cpu
#endif
