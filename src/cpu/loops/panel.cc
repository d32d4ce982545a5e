#include "cpu/loops/panel.h"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/loops/panel.cc"
#include <hwy/foreach_target.h>

#include "cpu/loops/panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glowplug::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kPlainWidth = 32;

// Integers use the unsigned type of their size, which wraps. The columns lie within one panel.
template <class T, int kRows, int64_t kMostColumns>
HWY_INLINE void multiply_plainly(const PanelProduct& product, int64_t first_row, int64_t first_column,
                                 int64_t columns) {
  const Tile right =
      product.right.from(0, first_column / kPlainWidth).first.from(0, first_column % kPlainWidth * sizeof(T));
  std::array<std::array<T, kMostColumns>, kRows> sums{};
  const auto accumulate = [&](int row, T factor, const T* terms) GLOWPLUG_INLINE {
    for (int64_t column = 0; column < columns; ++column) sums[row][column] += factor * terms[column];
  };
  int64_t depth = 0;
  for (const Segment& segment : product.segments) {
    const auto left = rows_of<T, kRows>(product, segment, first_row);
    for (int64_t k = 0; k < segment.length; ++k, ++depth) {
      GLOWPLUG_UNROLL
      for (int row = 0; row < kRows; ++row) accumulate(row, left[row][k], right.row<T>(depth));
    }
  }
  const Finish& finish = product.finish;
  GLOWPLUG_UNROLL
  for (int row = 0; row < kRows; ++row) {
    for (int index = 0; index < finish.addend_count; ++index)
      accumulate(row, index == finish.negated ? -1 : 1, finish.addends[index].row<T>(first_row + row) + first_column);
    std::copy_n(sums[row].begin(), columns, product.out.row<T>(first_row + row) + first_column);
  }
}

// A whole tile's size is a constant, so the compiler keeps its sums in vectors.
template <class T>
void multiply_plainly(const PanelProduct& product) {
  constexpr int kRows = 4;
  constexpr int64_t kColumns = 2 * sizeof(Vector) / sizeof(T);
  const int64_t rows = std::ssize(product.row_offsets);
  const int64_t tall_end = rows / kRows * kRows;
  for (int64_t panel = 0; panel < product.columns; panel += kPlainWidth) {
    const int64_t end = std::min(panel + kPlainWidth, product.columns);
    int64_t column = panel;
    for (; column + kColumns <= end; column += kColumns) {
      for (int64_t row = 0; row < tall_end; row += kRows)
        multiply_plainly<T, kRows, kColumns>(product, row, column, kColumns);
    }
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t first = row < tall_end ? column : panel;
      if (first < end) multiply_plainly<T, 1, kPlainWidth>(product, row, first, end - first);
    }
  }
}

PanelLoop vector_panel_loop(DType type) {
  switch (type) {
    case DType::kInt16: return {multiply<int16_t>, kLanes, kWidth};
    case DType::kFloat32: return {multiply<float>, kLanes, kWidth};
    case DType::kFloat64: return {multiply_plainly<double>, 1, kPlainWidth};
    case DType::kInt32: return {multiply_plainly<uint32_t>, 1, kPlainWidth};
    default: return {multiply_plainly<uint64_t>, 1, kPlainWidth};
  }
}

}  // namespace
}  // namespace glowplug::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glowplug::cpu {

HWY_EXPORT(vector_panel_loop);
PanelLoop panel_loop(DType type) {
  switch (type) {
    case DType::kInt8: return int8_panel_loop().or_else(small_byte_panel_loop).value();
    case DType::kBfloat16: return bf16_panel_loop().value();
    default: return HWY_DYNAMIC_DISPATCH(vector_panel_loop)(type);
  }
}

}  // namespace glowplug::cpu
#endif
