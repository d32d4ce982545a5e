#include "cpu/loops/panel.h"

#include <algorithm>
#include <array>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/loops/panel.cc"
#include <hwy/foreach_target.h>

#include "cpu/loops/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glowplug::cpu::HWY_NAMESPACE {
namespace {

// The sums, a row of the panel and a broadcast element must all fit the registers.
constexpr int kPanelVectors = HWY_REGISTERS >= 32 ? 4 : 2;
constexpr int64_t kWidth = kPanelVectors * kLanes;

// T is float, or int16_t for pairs. Then the vectors only carry the bits.
template <class T>
constexpr int64_t kPerLane = sizeof(float) / sizeof(T);

template <class T>
HWY_INLINE Vector multiply_add(const T* left, int64_t count, Vector right, Vector sum) {
  if constexpr (std::is_same_v<T, float>) {
    return hn::MulAdd(splat(*left), right, sum);
  } else {
    const hn::Repartition<int16_t, Floats> halves;
    int32_t pair = 0;
    std::memcpy(&pair, left, count * sizeof(T));
    const auto products =
        hn::WidenMulPairwiseAdd(kIntegers, hn::BitCast(halves, hn::Set(kIntegers, pair)), hn::BitCast(halves, right));
    return add_as<int32_t>(sum, hn::BitCast(kFloats, products));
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
      left[row] = reinterpret_cast<const T*>(product.left) + product.row_offsets[first_row + row] + segment.offset;
    }
    const auto step = [&](int64_t k, int64_t count) GLOWPLUG_INLINE {
      if constexpr (kVectors <= kPanelVectors) {
        prefetch(ahead.address);
        ahead.address += ahead.step;
      }
      tile.for_each([&](Vector& sum, int row, int vector) GLOWPLUG_INLINE {
        const float* weights = right.from(0, vector / kPanelVectors).first.row<float>(0);
        sum = multiply_add(left[row] + k, count, load(weights + vector % kPanelVectors * kLanes), sum);
      });
      right = right.from(1);
    };
    int64_t k = 0;
    for (; k + kPerLane<T> <= segment.length; k += kPerLane<T>) step(k, kPerLane<T>);
    if (kPerLane < T >> 1 && k < segment.length) step(k, 1);
  }
  using Sum = std::conditional_t<std::is_same_v<T, float>, float, int32_t>;
  tile.template finish<Sum>(product.finish, product.out, first_row, first_column, product.columns - first_column);
}

// Two middling tiles at the end are faster than a full one and a thin one.
int64_t next_tile_rows(int64_t remaining) {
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
  int64_t depth = 0;
  for (const Segment& segment : product.segments) depth += divide_up(segment.length, kPerLane<T>);
  const int64_t step =
      product.next == nullptr ? 0 : std::min(kCacheLine, divide_up(kWidth * kFloatBytes, divide_up(rows, kTileRows)));
  for (; column < product.columns; column += kWidth) {
    const bool is_last = column + kWidth >= product.columns;
    const std::byte* next = is_last ? product.next : product.right.from(0, column / kWidth + 1).first.data;
    if (step == 0) next = product.right.first.data;
    multiply_panel<T, kPanelVectors>(product, column, depth, {reinterpret_cast<uintptr_t>(next), step});
  }
}

PanelLoop vector_panel_loop(DType type) {
  return {type == DType::kFloat32 ? multiply<float> : multiply<int16_t>, kLanes, kWidth};
}

}  // namespace
}  // namespace glowplug::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glowplug::cpu {
namespace {

constexpr int64_t kPlainWidth = 32;

// Integers use the unsigned type of their size, which wraps.
template <class T>
void multiply_panel(const PanelProduct& product, int64_t first_column) {
  const int64_t columns = std::min(kPlainWidth, product.columns - first_column);
  const Tile right = product.right.from(0, first_column / kPlainWidth).first;
  for (int64_t row = 0; row < product.row_offsets.size(); ++row) {
    std::array<T, kPlainWidth> sums{};
    const auto accumulate = [&](T factor, const T* terms) {
      for (int64_t column = 0; column < columns; ++column) sums[column] += factor * terms[column];
    };
    int64_t depth = 0;
    for (const Segment& segment : product.segments) {
      const T* left = reinterpret_cast<const T*>(product.left) + product.row_offsets[row] + segment.offset;
      for (int64_t k = 0; k < segment.length; ++k) accumulate(left[k], right.row<T>(depth++));
    }
    for (int index = 0; index < product.finish.addend_count; ++index) {
      accumulate(1, product.finish.addends[index].row<T>(row) + first_column);
    }
    std::copy_n(sums.begin(), columns, product.out.row<T>(row) + first_column);
  }
}

template <class T>
void multiply_plainly(const PanelProduct& product) {
  for (int64_t column = 0; column < product.columns; column += kPlainWidth) multiply_panel<T>(product, column);
}

}  // namespace

HWY_EXPORT(vector_panel_loop);
PanelLoop panel_loop(DType type) {
  switch (type) {
    case DType::kInt16:
    case DType::kFloat32: return HWY_DYNAMIC_DISPATCH(vector_panel_loop)(type);
    case DType::kFloat64: return {multiply_plainly<double>, 1, kPlainWidth};
    case DType::kInt32: return {multiply_plainly<uint32_t>, 1, kPlainWidth};
    default: return {multiply_plainly<uint64_t>, 1, kPlainWidth};
  }
}

}  // namespace glowplug::cpu
#endif
