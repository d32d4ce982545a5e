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
HWY_INLINE auto splat_bundle(const T* left) {
  uint32_t bundle = 0;
  std::memcpy(&bundle, left, sizeof bundle);
  return hn::BitCast(hn::Repartition<T, Floats>(), hn::Set(hn::RebindToUnsigned<Floats>(), bundle));
}

// GCC would keep each sum in two registers, one for each type, and spill.
HWY_INLINE Vector add_integers(Vector sum, hn::Vec<decltype(kIntegers)> terms) {
  if constexpr (HWY_TARGET > HWY_AVX2) return add_as<int32_t>(sum, hn::BitCast(kFloats, terms));
  asm("vpaddd %1, %0, %0" : "+v"(sum.raw) : "v"(terms.raw));
  return sum;
}

// Stands for int8 where there is no VNNI.
using SmallByte = uint8_t;

template <class T>
HWY_INLINE Vector multiply_add(const T* left, Vector right, Vector sum) {
  const hn::Repartition<T, Floats> narrow;
  if constexpr (std::is_same_v<T, float>) {
    return hn::MulAdd(splat(*left), right, sum);
  } else if constexpr (std::is_same_v<T, hwy::bfloat16_t>) {
    Vector unused = sum;  // by the processor's own instruction
    return hn::ReorderWidenMulAccumulate(kFloats, splat_bundle(left), hn::BitCast(narrow, right), sum, unused);
  } else if constexpr (std::is_same_v<T, int16_t>) {
    const auto products = hn::WidenMulPairwiseAdd(kIntegers, splat_bundle(left), hn::BitCast(narrow, right));
    return add_integers(sum, products);
  } else {
    const hn::Repartition<uint8_t, Floats> bytes;
    const auto biased = hn::Xor(hn::BitCast(bytes, splat_bundle(left)), hn::Set(bytes, kByteBias));
    const auto weights = hn::BitCast(hn::RebindToSigned<decltype(bytes)>(), right);
    if constexpr (std::is_same_v<T, int8_t>) {
      // Highway's targets with this instruction leave out Cascade Lake, and every processor without AVX-512.
#if HWY_TARGET == HWY_AVX2
      asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(biased.raw), "x"(weights.raw));
#else
      asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(biased.raw), "v"(weights.raw));
#endif
      return sum;
    } else {
      const hn::Repartition<int16_t, Floats> shorts;
      const auto pairs = hn::SatWidenMulPairwiseAdd(shorts, biased, weights);
      return add_integers(sum, hn::WidenMulPairwiseAdd(kIntegers, pairs, hn::Set(shorts, 1)));
    }
  }
}

// Each step of the depth asks for a little of the next weights, so they arrive while these are in use.
struct Prefetch {
  uintptr_t address;
  int64_t step;
};

// A later tile's rows lie too far apart for the processor to foresee.
template <int kVectors>
HWY_INLINE void ask_for_later_tile(const PanelProduct& product, int64_t first_row, int64_t first_column) {
  const auto ask_for = [&](Tile whole) GLOWPLUG_INLINE {
    const uintptr_t start = reinterpret_cast<uintptr_t>(whole.data) + (first_row + 2 * kTileRows) * whole.pitch +
                            first_column * kFloatBytes;
    GLOWPLUG_UNROLL
    for (int row = 0; row < kTileRows; ++row) {
      for (int64_t at = 0; at < kVectors * kLanes * kFloatBytes; at += kCacheLine)
        prefetch(start + row * whole.pitch + at);
    }
  };
  ask_for(product.out);
  if (product.finish.addend_count > 0) ask_for(product.finish.addends[product.finish.addend_count - 1]);
}

template <class T, int kRows>
HWY_INLINE std::array<const T*, kRows> rows_of(const PanelProduct& product, const Segment& segment, int64_t first_row) {
  std::array<const T*, kRows> left;
  GLOWPLUG_UNROLL
  for (int row = 0; row < kRows; ++row) left[row] = product.start_of<T>(segment, first_row + row);
  return left;
}

// As for a tap that lies outside the image at all of a tile's pixels.
template <class Rows>
HWY_INLINE bool are_zeros(const PanelProduct& product, const Rows& left) {
  const auto is_zeros = [&](const void* row) {
    return reinterpret_cast<uintptr_t>(row) - reinterpret_cast<uintptr_t>(product.zeros.data()) < product.zeros.size();
  };
  return std::apply([&](auto... rows) { return (is_zeros(rows) && ...); }, left);
}

// A tile's sums while they grow.
template <class T, int kRows, int kVectors, bool kPrefetches>
class TileSums {
 public:
  HWY_INLINE TileSums(Panels right, Prefetch ahead) : right_(right), ahead_(ahead) {
    tile_.fill(hn::Zero(kFloats));
    if constexpr (kAlternates) second_ = tile_;
  }

  // A last part of a bundle is padded and goes round the same loop, as a step of its own would make GCC spill.
  HWY_INLINE void add(std::array<const T*, kRows> left, int64_t length) {
    std::array<uint32_t, kRows> padded;
    for (;; length = kStep) {
      const int64_t whole = length / kStep * kStep;
      add_bundles(left, whole);
      if (HWY_LIKELY(whole == length)) return;
      GLOWPLUG_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const auto* bytes = reinterpret_cast<const uint8_t*>(left[row] + whole);
        const int64_t count = (length - whole) * static_cast<int64_t>(sizeof(T));
        padded[row] = bytes[0] | (count > 1 ? bytes[1] << 8 : 0) | (count > 2 ? bytes[2] << 16 : 0);
        left[row] = reinterpret_cast<const T*>(&padded[row]);
      }
    }
  }

  HWY_INLINE void add_segments(const PanelProduct& product, int64_t first_row) {
    for (const Segment& segment : product.segments) {
      const auto left = rows_of<T, kRows>(product, segment, first_row);
      if (std::is_same_v<T, float> && HWY_UNLIKELY(are_zeros(product, left))) {
        right_ = right_.from(segment.length);
      } else {
        add(left, segment.length);
      }
    }
  }

  HWY_INLINE void finish(const PanelProduct& product, int64_t first_row, int64_t first_column, int64_t columns) {
    using Sum = std::conditional_t<std::is_integral_v<T>, int32_t, float>;
    if constexpr (kAlternates) {
      tile_.for_each([&](Vector& sum, int row, int) GLOWPLUG_INLINE { sum = add_as<Sum>(sum, second_.sums[row][0]); });
    }
    tile_.template finish<Sum>(product.finish, product.out, first_row, first_column, columns);
  }

 private:
  // A narrow tile has too few sums to hide their latency, so every other step goes to a second set.
  static constexpr bool kAlternates = kVectors == 1;
  // In a small tile the loop's own instructions count. A large one would spill.
  static constexpr bool kUnrolls = kRows == kTileRows && kVectors <= 2 && std::is_same_v<T, float>;
  static constexpr int64_t kStep = kPerLane<T>;

  HWY_INLINE void add_bundles(const std::array<const T*, kRows>& left, int64_t length) {
    int64_t k = 0;
    for (; (kAlternates || kUnrolls) && k + 2 * kStep <= length; k += 2 * kStep) {
      ask_ahead(2);
      step(tile_, left, k);
      step(kAlternates ? second_ : tile_, left, k + kStep);
    }
    for (; k < length; k += kStep) {
      ask_ahead(1);
      step(tile_, left, k);
    }
  }

  HWY_INLINE void ask_ahead(int64_t steps) {
    if constexpr (kPrefetches) {
      prefetch(ahead_.address);
      ahead_.address += steps * ahead_.step;
    }
  }

  HWY_INLINE void step(RegisterTile<kRows, kVectors>& sums, const std::array<const T*, kRows>& left, int64_t k) {
    sums.for_each([&](Vector& sum, int row, int vector) GLOWPLUG_INLINE {
      const float* weights = right_.from(0, vector / kPanelVectors).first.template row<float>(0);
      sum = multiply_add(left[row] + k, load(weights + vector % kPanelVectors * kLanes), sum);
    });
    right_ = right_.from(1);
  }

  RegisterTile<kRows, kVectors> tile_;
  RegisterTile<kRows, kVectors> second_;
  Panels right_;
  Prefetch ahead_;
};

template <class T, int kRows, int kVectors>
HWY_NOINLINE void multiply_tile(const PanelProduct& product, int64_t first_row, int64_t first_column, Prefetch ahead) {
  if (kRows == kTileRows && product.streams) ask_for_later_tile<kVectors>(product, first_row, first_column);
  TileSums<T, kRows, kVectors, kVectors <= kPanelVectors> sums(product.right.from(0, first_column / kWidth), ahead);
  sums.add_segments(product, first_row);
  sums.finish(product, first_row, first_column, product.columns - first_column);
}

// The loop below is slow to compile, so it exists only where it matters most.
template <class T>
constexpr bool kGoesAcross = std::is_same_v<T, float> && HWY_TARGET <= HWY_AVX2;

// For panels that are in the cache. A short sum takes little longer than setting its tile up, so whole tiles share
// that. Going across the panels also reads and writes the results in order.
template <class T, int kVectors, bool kOneSegment>
HWY_NOINLINE void multiply_across(const PanelProduct& product, int64_t rows, int64_t first_column, int64_t end) {
  const Segment first = product.segments.front();
  for (int64_t row = 0; row < rows; row += kTileRows) {
    [[maybe_unused]] const auto left = rows_of<T, kTileRows>(product, first, row);
    Panels right = product.right.from(0, first_column / kWidth);
    for (int64_t column = first_column; column < end; column += kWidth, right = right.from(0, 1)) {
      if (HWY_UNLIKELY(product.streams)) ask_for_later_tile<kVectors>(product, row, column);
      TileSums<T, kTileRows, kVectors, false> sums(right, {});
      kOneSegment ? sums.add(left, first.length) : sums.add_segments(product, row);
      sums.finish(product, row, column, kVectors * kLanes);
    }
  }
}

template <class T, int kVectors>
void multiply_across(const PanelProduct& product, int64_t rows, int64_t first_column, int64_t end) {
  product.segments.size() == 1 ? multiply_across<T, kVectors, true>(product, rows, first_column, end)
                               : multiply_across<T, kVectors, false>(product, rows, first_column, end);
}

// Two middling tiles at the end are faster than a full one and a thin one.
HWY_INLINE int64_t next_tile_rows(int64_t remaining) {
  if (remaining <= kTileRows) return remaining;
  return remaining < 2 * kTileRows ? (remaining + 1) / 2 : kTileRows;
}

HWY_INLINE int64_t rows_in_whole_tiles(int64_t rows) {
  return rows % kTileRows == 0 ? rows : std::max<int64_t>(rows / kTileRows - 1, 0) * kTileRows;
}

// From `row` on.
template <class T, int kVectors>
void multiply_panel(const PanelProduct& product, int64_t row, int64_t column, int64_t depth, Prefetch ahead) {
  if constexpr (kVectors > 1) {
    if (product.columns - column <= (kVectors - 1) * kLanes) {
      return multiply_panel<T, kVectors - 1>(product, row, column, depth, ahead);
    }
  }
  static constexpr std::array kTiles = {multiply_tile<T, 1, kVectors>, multiply_tile<T, 2, kVectors>,
                                        multiply_tile<T, 3, kVectors>, multiply_tile<T, 4, kVectors>,
                                        multiply_tile<T, 5, kVectors>, multiply_tile<T, 6, kVectors>};
  static_assert(kTiles.size() == kTileRows);

  const int64_t rows = std::ssize(product.row_offsets);
  if constexpr (kGoesAcross<T>) {
    if (ahead.step == 0 && row == 0 && depth > 0 && product.columns - column == kVectors * kLanes) {
      row = rows_in_whole_tiles(rows);
      multiply_across<T, kVectors>(product, row, column, column + 1);
    }
  }
  while (row < rows) {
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
  const int64_t rows_across = kGoesAcross<T> && step == 0 && depth > 0 ? rows_in_whole_tiles(rows) : 0;
  const int64_t columns_across = rows_across > 0 ? product.columns / kWidth * kWidth : 0;
  if constexpr (kGoesAcross<T>) {
    constexpr int64_t kBytesAtOnce = 64 << 10;
    const int64_t at_once =
        std::max<int64_t>(kBytesAtOnce / (std::max<int64_t>(depth, 1) * kWidth * kFloatBytes), 1) * kWidth;
    for (int64_t first = 0; first < columns_across; first += at_once)
      multiply_across<T, kPanelVectors>(product, rows_across, first, std::min(first + at_once, columns_across));
    if (rows_across == rows) column = std::max(column, columns_across);
  }
  for (; column < product.columns; column += kWidth) {
    const bool is_last = column + kWidth >= product.columns;
    const std::byte* next = is_last ? product.next : product.right.from(0, column / kWidth + 1).first.data;
    if (step == 0) next = product.right.first.data;
    multiply_panel<T, kPanelVectors>(product, column < columns_across ? rows_across : 0, column, depth,
                                     {reinterpret_cast<uintptr_t>(next), step});
  }
}

}  // namespace glowplug::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
