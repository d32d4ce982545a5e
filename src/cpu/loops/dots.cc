#include "cpu/loops/dots.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/loops/dots.cc"
#include <hwy/foreach_target.h>

#include "cpu/loops/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glowplug::cpu::HWY_NAMESPACE {
namespace {

template <int kRows, int kColumns>
HWY_INLINE void dot_tile(const PanelProduct& product, int64_t first_row, int64_t first_column) {
  RegisterTile<kRows, kColumns> tile;
  tile.fill(splat(0));
  Tile right = product.right.first.from(first_column);
  for (const Segment& segment : product.segments) {
    for_each_vector(segment.length, [&](int64_t at, int64_t count) GLOWPLUG_INLINE {
      tile.for_each([&](Vector& sum, int row, int column) GLOWPLUG_INLINE {
        sum = hn::MulAdd(load(product.start_of<float>(segment, first_row + row) + at, count),
                         load(right.row<float>(column) + at, count), sum);
      });
    });
    right = right.from(0, segment.length * kFloatBytes);
  }
  tile.for_each([&](Vector& sum, int row, int column) GLOWPLUG_INLINE {
    const Finish& finish = product.finish;
    float total = hn::ReduceSum(kFloats, sum);
    for (int index = 0; index < finish.addend_count; ++index) {
      total += finish.addends[index].row<float>(first_row + row)[first_column + column];
    }
    if (finish.gate) total *= std::clamp(total * finish.gate->slope + finish.gate->offset, 0.F, 1.F);
    product.out.row<float>(first_row + row)[first_column + column] = std::min(std::max(total, finish.low), finish.high);
  });
}

template <int kRows, int kColumns>
void dot_columns(const PanelProduct& product, int64_t column) {
  const int64_t rows = std::ssize(product.row_offsets);
  int64_t row = 0;
  for (; row + kRows <= rows; row += kRows) dot_tile<kRows, kColumns>(product, row, column);
  for (; row < rows; ++row) dot_tile<1, kColumns>(product, row, column);
}

void multiply_by_dots(const PanelProduct& product) {
  int64_t column = 0;
  for (; column + 4 <= product.columns; column += 4) dot_columns<2, 4>(product, column);
  if (product.columns - column == 3) return dot_columns<3, 3>(product, column);
  for (; column < product.columns; ++column) dot_columns<4, 1>(product, column);
}

}  // namespace
}  // namespace glowplug::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glowplug::cpu {

HWY_EXPORT(multiply_by_dots);
void multiply_by_dots(const PanelProduct& product) { HWY_DYNAMIC_DISPATCH(multiply_by_dots)(product); }

}  // namespace glowplug::cpu
#endif
