#include "cpu/loops/coded.h"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/loops/coded.cc"
#include <hwy/foreach_target.h>

#include "cpu/loops/panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glowplug::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kRowsAhead = 16;

template <int kBits>
HWY_INLINE Vector code_at(Vector words, int place) {
  const auto bits = hn::BitCast(kIntegers, words);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3  // whose lookup reads only the low four bits of each index
  if constexpr (kBits == 4) {
    static constexpr std::array<float, kLanes> kCodes{0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1};
    return hn::TableLookupLanes(load(kCodes.data()), {hn::ShiftRightSame(bits, place * kBits).raw});
  }
#endif
  return hn::ConvertTo(kFloats, hn::ShiftRight<32 - kBits>(hn::ShiftLeftSame(bits, 32 - kBits * (place + 1))));
}

// Calls use(k, vector, weights) for each weight from `begin` to `end` of one panel.
template <int kBits, bool kHasZeros, class Use>
HWY_INLINE void for_each_weight(const Coding& coding, Tile panel, int64_t begin, int64_t end, const Use& use) {
  constexpr int kInWord = 32 / kBits;
  for (int64_t k = begin, block = begin / coding.block; k < end; ++block) {
    const Tile numbers = panel.from(coding.depth / kInWord + block * (kHasZeros ? 2 : 1));
    for (const int64_t stop = std::min(end, (block + 1) * coding.block); k < stop; k += kInWord) {
      const float* words = panel.row<float>(static_cast<int64_t>(static_cast<uint64_t>(k) / kInWord));
      GLOWPLUG_UNROLL
      for (int vector = 0; vector < kPanelVectors; ++vector) {
        prefetch(reinterpret_cast<uintptr_t>(words + vector * kLanes) + kRowsAhead * panel.pitch);
        const Vector word = load(words + vector * kLanes);
        const Vector scale = load(numbers.row<float>(0) + vector * kLanes);
        GLOWPLUG_UNROLL
        for (int place = 0; place < kInWord; ++place) {
          Vector steps = code_at<kBits>(word, place);
          if constexpr (kHasZeros) steps = hn::Sub(steps, load(numbers.row<float>(1) + vector * kLanes));
          use(k + place, vector, hn::Mul(steps, scale));
        }
      }
    }
  }
}

// Calls visit.operator()<kBits, kHasZeros>().
template <class Visit>
HWY_INLINE void with_coding(const Coding& coding, const Visit& visit) {
  if (coding.bits == 4) {
    coding.has_zeros ? visit.template operator()<4, true>() : visit.template operator()<4, false>();
  } else {
    coding.has_zeros ? visit.template operator()<8, true>() : visit.template operator()<8, false>();
  }
}

template <int kBits, bool kHasZeros, int kRows>
HWY_NOINLINE void multiply_coded_rows(const PanelProduct& product) {
  std::array<const float*, kRows> left;
  for (int row = 0; row < kRows; ++row) left[row] = product.start_of<float>(product.segments[0], row);
  for (int64_t column = 0; column < product.columns; column += kWidth) {
    RegisterTile<kRows, kPanelVectors> tile;
    tile.fill(splat(0));
    for_each_weight<kBits, kHasZeros>(*product.coding, product.right.from(0, column / kWidth).first, 0,
                                      product.coding->depth,
                                      [&](int64_t k, int vector, Vector weights) GLOWPLUG_INLINE {
                                        GLOWPLUG_UNROLL
                                        for (int row = 0; row < kRows; ++row) {
                                          Vector& sum = tile.sums[row][vector];
                                          sum = hn::MulAdd(splat(left[row][k]), weights, sum);
                                        }
                                      });
    // The last panel may end in any of its vectors.
    GLOWPLUG_UNROLL
    for (int vector = 0; vector < kPanelVectors; ++vector) {
      const int64_t first = column + vector * kLanes;
      if (first >= product.columns) continue;
      RegisterTile<kRows, 1> strip;
      strip.for_each([&](Vector& sum, int row, int) GLOWPLUG_INLINE { sum = tile.sums[row][vector]; });
      strip.finish(product.finish, product.out, 0, first, product.columns - first);
    }
  }
}

void multiply_coded(const PanelProduct& product) {
  with_coding(*product.coding, [&]<int kBits, bool kHasZeros>() {
    static constexpr std::array kLoops = {
        multiply_coded_rows<kBits, kHasZeros, 1>, multiply_coded_rows<kBits, kHasZeros, 2>,
        multiply_coded_rows<kBits, kHasZeros, 3>, multiply_coded_rows<kBits, kHasZeros, 4>};
    static_assert(kLoops.size() == kMostCodedRows);
    kLoops[product.row_offsets.size() - 1](product);
  });
}

void decode_panels(const Coding& coding, Panels coded, int64_t first_row, int64_t rows, int64_t columns, Panels out) {
  with_coding(coding, [&]<int kBits, bool kHasZeros>() HWY_ATTR {
    for (int64_t panel = 0; panel * kWidth < columns; ++panel) {
      const Tile target = out.from(0, panel).first;
      for_each_weight<kBits, kHasZeros>(coding, coded.from(0, panel).first, first_row, first_row + rows,
                                        [&](int64_t k, int vector, Vector weights) GLOWPLUG_INLINE {
                                          store(weights, target.row<float>(k - first_row) + vector * kLanes);
                                        });
    }
  });
}

}  // namespace
}  // namespace glowplug::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glowplug::cpu {

HWY_EXPORT(multiply_coded);
void multiply_coded(const PanelProduct& product) { HWY_DYNAMIC_DISPATCH(multiply_coded)(product); }

HWY_EXPORT(decode_panels);
void decode_panels(const Coding& coding, Panels coded, int64_t first_row, int64_t rows, int64_t columns, Panels out) {
  HWY_DYNAMIC_DISPATCH(decode_panels)(coding, coded, first_row, rows, columns, out);
}

}  // namespace glowplug::cpu
#endif
