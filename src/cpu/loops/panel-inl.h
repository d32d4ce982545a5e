// The register tiles of a product, for each type of operand.
#if defined(GLOWPLUG_CPU_PANEL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GLOWPLUG_CPU_PANEL_INL_H
#undef GLOWPLUG_CPU_PANEL_INL_H
#else
#define GLOWPLUG_CPU_PANEL_INL_H
#endif

#include <algorithm>
#include <array>
#include <cstring>

#include "cpu/loops/panel.h"
#include "cpu/loops/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glowplug::cpu::HWY_NAMESPACE {

// The sums, a row of the panel and a broadcast element must all fit the registers.
constexpr int kPanelVectors = HWY_REGISTERS >= 32 ? 4 : 2;
constexpr int64_t kWidth = kPanelVectors * kLanes;

// T is float, or a narrower type for bundles. Then the vectors only carry the bits.
template <class T>
constexpr int64_t kPerLane = sizeof(float) / sizeof(T);

template <class T>
HWY_INLINE auto splat_bundle(const T* left, int64_t count) {
  uint32_t bundle = 0;
  if (count == kPerLane<T>) {
    std::memcpy(&bundle, left, sizeof bundle);
  } else {
    for (int64_t i = 0; i < count; ++i)
      bundle |= uint32_t{hwy::BitCastScalar<hwy::MakeUnsigned<T>>(left[i])} << (i * sizeof(T) * 8);
  }
  return hn::BitCast(hn::Repartition<T, Floats>(), hn::Set(hn::RebindToUnsigned<Floats>(), bundle));
}

template <class T>
HWY_INLINE Vector multiply_add(const T* left, int64_t count, Vector right, Vector sum) {
  const hn::Repartition<T, Floats> narrow;
  if constexpr (std::is_same_v<T, float>) {
    return hn::MulAdd(splat(*left), right, sum);
  } else if constexpr (std::is_same_v<T, hwy::bfloat16_t>) {
    Vector unused = sum;  // by the processor's own instruction
    return hn::ReorderWidenMulAccumulate(kFloats, splat_bundle(left, count), hn::BitCast(narrow, right), sum, unused);
  } else if constexpr (std::is_same_v<T, int16_t>) {
    const auto products = hn::WidenMulPairwiseAdd(kIntegers, splat_bundle(left, count), hn::BitCast(narrow, right));
    return add_as<int32_t>(sum, hn::BitCast(kFloats, products));
  } else {
    const hn::Repartition<uint8_t, Floats> bytes;
    const auto biased = hn::Xor(hn::BitCast(bytes, splat_bundle(left, count)), hn::Set(bytes, kByteBias));
    sum = hn::BitCast(kFloats, hn::SumOfMulQuadAccumulate(kIntegers, biased, hn::BitCast(narrow, right),
                                                          hn::BitCast(kIntegers, sum)));
    asm("" : "+v"(sum.raw));  // or GCC keeps each sum in two registers, one for each type, and spills
    return sum;
  }
}

// Each step of the depth asks for a little of the next weights, so they arrive while these are in use.
struct Prefetch {
  uintptr_t address;
  int64_t step;
};

template <class T, int kRows, int kVectors>
HWY_NOINLINE void multiply_tile(const PanelProduct& product, int64_t first_row, int64_t first_column, Prefetch ahead) {
  RegisterTile<kRows, kVectors> tile;
  tile.fill(hn::Zero(kFloats));
  // A narrow tile has too few sums to hide their latency, so every other step goes to a second set.
  constexpr bool kAlternates = kVectors == 1;
  [[maybe_unused]] RegisterTile<kRows, kVectors> second = tile;
  if (kRows == kTileRows && product.streams) {
    // A later tile's rows lie too far apart for the processor to foresee.
    const auto ask_for = [&](Tile whole) GLOWPLUG_INLINE {
      const uintptr_t start =
          reinterpret_cast<uintptr_t>(whole.data) + (first_row + 2 * kRows) * whole.pitch + first_column * kFloatBytes;
      tile.for_each([&](Vector&, int row, int vector) GLOWPLUG_INLINE {
        const int64_t column_bytes = vector * kLanes * kFloatBytes;
        if (column_bytes % kCacheLine == 0) prefetch(start + row * whole.pitch + column_bytes);
      });
    };
    ask_for(product.out);
    if (product.finish.addend_count > 0) ask_for(product.finish.addends[product.finish.addend_count - 1]);
  }
  Panels right = product.right.from(0, first_column / kWidth);
  for (const Segment& segment : product.segments) {
    std::array<const T*, kRows> left;
    GLOWPLUG_UNROLL
    for (int row = 0; row < kRows; ++row) {
      left[row] = product.start_of<T>(segment, first_row + row);
    }
    const auto step = [&](auto& sums, int64_t k, int64_t count) GLOWPLUG_INLINE {
      if constexpr (kVectors <= kPanelVectors) {
        prefetch(ahead.address);
        ahead.address += ahead.step;
      }
      sums.for_each([&](Vector& sum, int row, int vector) GLOWPLUG_INLINE {
        const float* weights = right.from(0, vector / kPanelVectors).first.row<float>(0);
        sum = multiply_add(left[row] + k, count, load(weights + vector % kPanelVectors * kLanes), sum);
      });
      right = right.from(1);
    };
    int64_t k = 0;
    for (; kAlternates && k + 2 * kPerLane<T> <= segment.length; k += 2 * kPerLane<T>) {
      step(tile, k, kPerLane<T>);
      step(second, k + kPerLane<T>, kPerLane<T>);
    }
    for (; k + kPerLane<T> <= segment.length; k += kPerLane<T>) step(tile, k, kPerLane<T>);
    if (!std::is_same_v<T, float> && k < segment.length) step(tile, k, segment.length - k);
  }
  using Sum = std::conditional_t<std::is_integral_v<T>, int32_t, float>;
  if constexpr (kAlternates) {
    tile.for_each([&](Vector& sum, int row, int) GLOWPLUG_INLINE { sum = add_as<Sum>(sum, second.sums[row][0]); });
  }
  tile.template finish<Sum>(product.finish, product.out, first_row, first_column, product.columns - first_column);
}

// Two middling tiles at the end are faster than a full one and a thin one.
HWY_INLINE int64_t next_tile_rows(int64_t remaining) {
  if (remaining <= kTileRows) return remaining;
  return remaining < 2 * kTileRows ? (remaining + 1) / 2 : kTileRows;
}

template <class T, int kVectors>
void multiply_panel(const PanelProduct& product, int64_t column, int64_t depth, Prefetch ahead) {
  if constexpr (kVectors > 1) {
    if (product.columns - column <= (kVectors - 1) * kLanes) {
      return multiply_panel<T, kVectors - 1>(product, column, depth, ahead);
    }
  }
  static constexpr std::array kTiles = {multiply_tile<T, 1, kVectors>, multiply_tile<T, 2, kVectors>,
                                        multiply_tile<T, 3, kVectors>, multiply_tile<T, 4, kVectors>,
                                        multiply_tile<T, 5, kVectors>, multiply_tile<T, 6, kVectors>};
  static_assert(kTiles.size() == kTileRows);

  const int64_t rows = std::ssize(product.row_offsets);
  for (int64_t row = 0; row < rows;) {
    const int64_t count = next_tile_rows(rows - row);
    kTiles[count - 1](product, row, column, ahead);
    ahead.address += depth * ahead.step;
    row += count;
  }
}

// One or two rows take several panels at once, to have enough sums under way. Gives the columns that it has done.
template <class T, int kRows>
int64_t multiply_thinly(const PanelProduct& product) {
  constexpr int kVectors = 8 / kRows;
  int64_t column = 0;
  for (; kVectors > kPanelVectors && column + kVectors * kLanes <= product.columns; column += kVectors * kLanes) {
    multiply_tile<T, kRows, kVectors>(product, 0, column, {});
  }
  return column;
}

template <class T>
void multiply(const PanelProduct& product) {
  const int64_t rows = std::ssize(product.row_offsets);
  int64_t column = rows == 1 ? multiply_thinly<T, 1>(product) : (rows == 2 ? multiply_thinly<T, 2>(product) : 0);
  const int64_t depth = depth_of(product.segments, kPerLane<T>);
  const int64_t step =
      product.next == nullptr ? 0 : std::min(kCacheLine, divide_up(kWidth * kFloatBytes, divide_up(rows, kTileRows)));
  for (; column < product.columns; column += kWidth) {
    const bool is_last = column + kWidth >= product.columns;
    const std::byte* next = is_last ? product.next : product.right.from(0, column / kWidth + 1).first.data;
    if (step == 0) next = product.right.first.data;
    multiply_panel<T, kPanelVectors>(product, column, depth, {reinterpret_cast<uintptr_t>(next), step});
  }
}

}  // namespace glowplug::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
