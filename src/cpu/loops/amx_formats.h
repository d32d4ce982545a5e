#pragma once

#include "cpu/loops/amx.h"
#include "cpu/loops/amx_unit.h"
#include "cpu/loops/panel-inl.h"

// How each type of operand becomes rows of the matrix unit's registers. One step of the depth fills two registers on
// each side for each term. `left` writes a row from `count` elements, and `right` one from 16 columns of a panel.
HWY_BEFORE_NAMESPACE();
namespace glowplug::cpu::HWY_NAMESPACE {

inline constexpr int64_t kTermBytes = 2 * amx::kRegisterBytes;

HWY_INLINE void write_term(Vector row, std::byte* to, int term = 0) {
  store(row, reinterpret_cast<float*>(to + term * kTermBytes));
}

// The upper halves of two vectors' lanes, as pairs.
HWY_INLINE Vector upper_halves(Vector first, Vector second) {
  const hn::Repartition<uint8_t, Floats> bytes;
  const auto upper = hn::Dup128VecFromValues(bytes, 2, 3, 2, 3, 6, 7, 6, 7, 10, 11, 10, 11, 14, 15, 14, 15);
  return hn::BitCast(kFloats,
                     hn::Vec512<uint8_t>{_mm512_mask_shuffle_epi8(hn::BitCast(bytes, second).raw, 0x3333333333333333,
                                                                  hn::BitCast(bytes, first).raw, upper.raw)});
}

// Both sides pair element i of a step with element 16 + i, which takes the fewest instructions.
template <class Terms>
struct FloatPanels : Terms {
  using Left = float;
  static constexpr int64_t kLeftPerRow = 1;  // of a panel
  static constexpr int64_t kStepDepth = 2 * amx::kRows;

  HWY_INLINE static void left(const float* from, int64_t count, std::byte* to) {
    Terms::write(load(from, count), count > kLanes ? load(from + kLanes, count - kLanes) : splat(0), to);
  }
  HWY_INLINE static void right(Tile panel, int64_t row, int64_t depth, std::byte* to) {
    const auto read = [&](int64_t at) GLOWPLUG_INLINE { return at < depth ? load(panel.row<float>(at)) : splat(0); };
    Terms::write(read(row), read(row + amx::kRows), to);
  }
};

// Three terms hold an fp32 exactly, and the three smallest of the nine products are below fp32's rounding.
struct SplitTerms {
  static constexpr int kTerms = 3;
  // The unit takes a subnormal number for 0, and after this factor no term is one.
  static constexpr float kFactor = 0x1p24F;

  HWY_INLINE static void write(Vector first, Vector second, std::byte* to) {
    const auto remainder = [](Vector x) GLOWPLUG_INLINE {
      return hn::Sub(x, hn::And(x, hn::BitCast(kFloats, hn::Set(kIntegers, -0x10000))));
    };
    first = hn::Mul(first, splat(kFactor));
    second = hn::Mul(second, splat(kFactor));
    GLOWPLUG_UNROLL
    for (int term = 0; term < kTerms; ++term, first = remainder(first), second = remainder(second)) {
      write_term(upper_halves(first, second), to, term);
    }
  }
};

struct RoundedTerm {
  static constexpr int kTerms = 1;

  HWY_INLINE static void write(Vector first, Vector second, std::byte* to) {
    const hn::Repartition<hwy::bfloat16_t, Floats> halves;
    const hn::RebindToUnsigned<decltype(halves)> places;
    const auto counting = hn::Iota(places, 0);
    const auto order = hn::Or(hn::ShiftRight<1>(counting), hn::ShiftRight<11>(hn::ShiftLeft<15>(counting)));
    const auto rounded = hn::BitCast(places, hn::OrderedDemote2To(halves, first, second));
    write_term(hn::BitCast(kFloats, hn::TableLookupLanes(rounded, hn::IndicesFromVec(places, order))), to);
  }
};

using SplitFloats = FloatPanels<SplitTerms>;
using RoundedFloats = FloatPanels<RoundedTerm>;

// The panels are already as the unit wants them.
struct BundledPanels {
  static constexpr int kTerms = 1;
  static constexpr int64_t kStepDepth = amx::kRows;

  HWY_INLINE static void right(Tile panel, int64_t row, int64_t depth, std::byte* to) {
    write_term(row < depth ? load(panel.row<float>(row)) : splat(0), to);
  }
};

struct Bf16Weights : BundledPanels {
  using Left = float;
  static constexpr int64_t kLeftPerRow = 2;

  HWY_INLINE static void left(const float* from, int64_t count, std::byte* to) {
    const Vector second = count > kLanes ? load(from + kLanes, count - kLanes) : splat(0);
    const hn::Repartition<hwy::bfloat16_t, Floats> halves;
    write_term(hn::BitCast(kFloats, hn::OrderedDemote2To(halves, load(from, count), second)), to);
  }
};

struct ByteWeights : BundledPanels {
  using Left = int8_t;
  static constexpr int64_t kLeftPerRow = 4;

  HWY_INLINE static void left(const int8_t* from, int64_t count, std::byte* to) {
    const hn::Repartition<int8_t, Floats> bytes;
    write_term(hn::BitCast(kFloats, hn::Xor(hn::LoadN(bytes, from, count), hn::Set(bytes, -kByteBias))), to);
  }
};

}  // namespace glowplug::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
