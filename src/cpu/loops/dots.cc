#include "cpu/loops/dots.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/loops/dots.cc"
#include <hwy/foreach_target.h>

#include "cpu/loops/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glowplug::cpu::HWY_NAMESPACE {
namespace {

constexpr int kAtOnce = 4;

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

void multiply_by_dots(const PanelProduct& product) {
  const int64_t rows = std::ssize(product.row_offsets);
  const int64_t wide_end = product.columns / kAtOnce * kAtOnce;
  for (int64_t column = 0; column < wide_end; column += kAtOnce) {
    for (int64_t row = 0; row < rows; ++row) dot_tile<1, kAtOnce>(product, row, column);
  }
  for (int64_t column = wide_end; column < product.columns; ++column) {
    int64_t row = 0;
    for (; row + kAtOnce <= rows; row += kAtOnce) dot_tile<kAtOnce, 1>(product, row, column);
    for (; row < rows; ++row) dot_tile<1, 1>(product, row, column);
  }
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
