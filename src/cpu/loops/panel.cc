#include "cpu/loops/panel.h"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/loops/panel.cc"
#include <hwy/foreach_target.h>

#include "cpu/loops/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glowplug::cpu::HWY_NAMESPACE {
namespace {

// The sums, a row of the panel and a broadcast element must all fit the registers.
constexpr int kPanelVectors = HWY_REGISTERS >= 32 ? 4 : 2;

// Each step of the depth asks for a little of the next weights, so they arrive while these are in use.
struct Prefetch {
  uintptr_t address;
  int64_t step;
};

template <int kRows, int kVectors>
HWY_NOINLINE void multiply_tile(const PanelProduct& product, int64_t first_row, int64_t first_column, Tile right,
                                Prefetch ahead) {
  RegisterTile<kRows, kVectors> tile;
  tile.fill(hn::Zero(kFloats));
  for (const Segment& segment : product.segments) {
    std::array<const float*, kRows> left;
    GLOWPLUG_UNROLL
    for (int row = 0; row < kRows; ++row) {
      left[row] = reinterpret_cast<const float*>(product.left) + product.row_offsets[first_row + row] + segment.offset;
    }
    for (int64_t k = 0; k < segment.length; ++k) {
      __builtin_prefetch(reinterpret_cast<const void*>(ahead.address), 0, 2);  // NOLINT(performance-no-int-to-ptr)
      ahead.address += ahead.step;
      tile.for_each([&](Vector& sum, int row, int vector) GLOWPLUG_INLINE {
        sum = hn::MulAdd(splat(left[row][k]), load(right.row<float>(0) + vector * kLanes), sum);
      });
      right.data += right.pitch;
    }
  }
  tile.finish(product.finish, product.out, first_row, first_column, product.columns - first_column);
}

// Two middling tiles at the end are faster than a full one and a thin one.
int64_t next_tile_rows(int64_t remaining) {
  if (remaining <= kTileRows) return remaining;
  return remaining < 2 * kTileRows ? (remaining + 1) / 2 : kTileRows;
}

template <int kVectors>
void multiply_rows(const PanelProduct& product, int64_t column, Tile right, int64_t depth, Prefetch ahead) {
  if constexpr (kVectors > 1) {
    if (product.columns - column <= (kVectors - 1) * kLanes) {
      return multiply_rows<kVectors - 1>(product, column, right, depth, ahead);
    }
  }
  static constexpr std::array kTiles = {multiply_tile<1, kVectors>, multiply_tile<2, kVectors>,
                                        multiply_tile<3, kVectors>, multiply_tile<4, kVectors>,
                                        multiply_tile<5, kVectors>, multiply_tile<6, kVectors>};
  static_assert(kTiles.size() == kTileRows);

  const auto rows = static_cast<int64_t>(product.row_offsets.size());
  for (int64_t row = 0; row < rows;) {
    const int64_t count = next_tile_rows(rows - row);
    kTiles[count - 1](product, row, column, right, ahead);
    ahead.address += depth * ahead.step;
    row += count;
  }
}

void multiply_floats(const PanelProduct& product) {
  constexpr int64_t kWidth = kPanelVectors * kLanes;
  int64_t depth = 0;
  for (const Segment& segment : product.segments) depth += segment.length;
  const auto tiles = divide_up(std::ssize(product.row_offsets), kTileRows);
  const int64_t step = product.next == nullptr ? 0 : std::min(kCacheLine, divide_up(kWidth * kFloatBytes, tiles));
  Panels right = product.right;
  for (int64_t column = 0; column < product.columns; column += kWidth) {
    const Tile panel = right.first;
    right = right.from(0, 1);
    const bool is_last = column + kWidth >= product.columns;
    const std::byte* next = step == 0 ? panel.data : (is_last ? product.next : right.first.data);
    multiply_rows<kPanelVectors>(product, column, panel, depth, {reinterpret_cast<uintptr_t>(next), step});
  }
}

PanelLoop float_panel_loop() { return {multiply_floats, kLanes, kPanelVectors * kLanes}; }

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

HWY_EXPORT(float_panel_loop);
PanelLoop panel_loop(DType type) {
  switch (type) {
    case DType::kFloat32: return HWY_DYNAMIC_DISPATCH(float_panel_loop)();
    case DType::kFloat64: return {multiply_plainly<double>, 1, kPlainWidth};
    case DType::kInt32: return {multiply_plainly<uint32_t>, 1, kPlainWidth};
    default: return {multiply_plainly<uint64_t>, 1, kPlainWidth};
  }
}

}  // namespace glowplug::cpu
#endif
