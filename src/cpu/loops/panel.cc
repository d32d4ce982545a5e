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

// Integers use the unsigned type of their size, which wraps.
template <class T>
HWY_INLINE void multiply_plainly(const PanelProduct& product, int64_t first_column, int64_t columns) {
  const Tile right = product.right.from(0, first_column / kPlainWidth).first;
  for (int64_t row = 0; row < product.row_offsets.size(); ++row) {
    std::array<T, kPlainWidth> sums{};
    const auto accumulate = [&](T factor, const T* terms) GLOWPLUG_INLINE {
      for (int64_t column = 0; column < columns; ++column) sums[column] += factor * terms[column];
    };
    int64_t depth = 0;
    for (const Segment& segment : product.segments) {
      const T* left = product.start_of<T>(segment, row);
      for (int64_t k = 0; k < segment.length; ++k) accumulate(left[k], right.row<T>(depth++));
    }
    for (int index = 0; index < product.finish.addend_count; ++index) {
      accumulate(1, product.finish.addends[index].row<T>(row) + first_column);
    }
    std::copy_n(sums.begin(), columns, product.out.row<T>(row) + first_column);
  }
}

// A whole panel's width is a constant, so the compiler keeps its sums in vectors.
template <class T>
void multiply_plainly(const PanelProduct& product) {
  int64_t column = 0;
  for (; column + kPlainWidth <= product.columns; column += kPlainWidth)
    multiply_plainly<T>(product, column, kPlainWidth);
  if (column < product.columns) multiply_plainly<T>(product, column, product.columns - column);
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
