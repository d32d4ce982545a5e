#include <algorithm>
#include <cstring>

#include "cpu/loops/elements.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/loops/copy.cc"
#include <hwy/foreach_target.h>

#include "cpu/loops/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glowplug::cpu::HWY_NAMESPACE {
namespace {

Grid moved(const Grid& grid, int64_t rows, int64_t columns) {
  return {grid.data + rows * grid.row_stride + columns * grid.column_stride, grid.row_stride, grid.column_stride};
}
Grid flipped(const Grid& grid) { return {grid.data, grid.column_stride, grid.row_stride}; }
float* address(const Grid& grid, int64_t row, int64_t column) {
  return reinterpret_cast<float*>(moved(grid, row, column).data);
}

template <int kBytes>
void copy_each(Grid from, Grid to, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      std::memcpy(moved(to, row, column).data, moved(from, row, column).data, kBytes);
    }
  }
}

void copy_rows(Grid from, Grid to, int64_t rows, int64_t bytes) {
  const hn::ScalableTag<uint8_t> tag;
  constexpr int64_t kStep = hn::MaxLanes(tag);
  constexpr int64_t kLongRow = 4096;  // from which the C library writes lines without reading them first
  for (int64_t row = 0; row < rows; ++row) {
    const auto* source = reinterpret_cast<const uint8_t*>(moved(from, row, 0).data);
    auto* target = reinterpret_cast<uint8_t*>(moved(to, row, 0).data);
    if (bytes >= kLongRow) {
      std::memcpy(target, source, bytes);
      continue;
    }
    int64_t done = 0;
    for (; done + kStep <= bytes; done += kStep) hn::StoreU(hn::LoadU(tag, source + done), tag, target + done);
    if (done < bytes) hn::SafeCopyN(bytes - done, tag, source + done, target + done);
  }
}

void fill_rows(Grid from, Grid to, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    float value = 0;
    std::memcpy(&value, moved(from, row, 0).data, sizeof value);
    float* target = address(to, row, 0);
    for_each_vector(columns,
                    [&](int64_t at, int64_t count) GLOWPLUG_INLINE { store(splat(value), target + at, count); });
  }
}

void fill_bytes(Grid from, Grid to, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) std::fill_n(moved(to, row, 0).data, columns, *moved(from, row, 0).data);
}

// The source's columns and the target's rows are contiguous.
void transpose(Grid from, Grid to, int64_t rows, int64_t columns) {
  const hn::Full128<float> four;
  const int64_t whole_rows = rows / 4 * 4;
  const int64_t whole_columns = columns / 4 * 4;
  constexpr int64_t kBand = kCacheLine / kFloatBytes;
  for (int64_t band = 0; band < whole_columns; band += kBand) {
    for (int64_t row = 0; row < whole_rows; row += 4) {
      for (int64_t column = band; column < std::min(band + kBand, whole_columns); column += 4) {
        const auto a = hn::LoadU(four, address(from, row, column));
        const auto b = hn::LoadU(four, address(from, row, column + 1));
        const auto c = hn::LoadU(four, address(from, row, column + 2));
        const auto d = hn::LoadU(four, address(from, row, column + 3));
        const auto ac_low = hn::InterleaveLower(four, a, c);
        const auto bd_low = hn::InterleaveLower(four, b, d);
        const auto ac_high = hn::InterleaveUpper(four, a, c);
        const auto bd_high = hn::InterleaveUpper(four, b, d);
        hn::StoreU(hn::InterleaveLower(four, ac_low, bd_low), four, address(to, row, column));
        hn::StoreU(hn::InterleaveUpper(four, ac_low, bd_low), four, address(to, row + 1, column));
        hn::StoreU(hn::InterleaveLower(four, ac_high, bd_high), four, address(to, row + 2, column));
        hn::StoreU(hn::InterleaveUpper(four, ac_high, bd_high), four, address(to, row + 3, column));
      }
    }
  }
  copy_each<4>(moved(from, 0, whole_columns), moved(to, 0, whole_columns), whole_rows, columns - whole_columns);
  copy_each<4>(moved(from, whole_rows, 0), moved(to, whole_rows, 0), rows - whole_rows, columns);
}

void copy_grid(const Grid& from, const Grid& to, int64_t rows, int64_t columns, int64_t bytes) {
  if (to.column_stride == bytes) {
    if (from.column_stride == bytes) return copy_rows(from, to, rows, columns * bytes);
    if (bytes == 4 && from.column_stride == 0) return fill_rows(from, to, rows, columns);
    if (bytes == 1 && from.column_stride == 0) return fill_bytes(from, to, rows, columns);
    if (bytes == 4 && from.row_stride == 4) return transpose(from, to, rows, columns);
  } else if (bytes == 4 && from.column_stride == 4 && to.row_stride == 4 && rows >= 4) {
    return transpose(flipped(from), flipped(to), columns, rows);  // NOLINT(readability-suspicious-call-argument)
  }
  switch (bytes) {
    case 1: return copy_each<1>(from, to, rows, columns);
    case 2: return copy_each<2>(from, to, rows, columns);
    case 4: return copy_each<4>(from, to, rows, columns);
    default: return copy_each<8>(from, to, rows, columns);
  }
}

}  // namespace
}  // namespace glowplug::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glowplug::cpu {

HWY_EXPORT(copy_grid);
void copy_grid(const Grid& from, const Grid& to, int64_t rows, int64_t columns, int64_t element_bytes) {
  HWY_DYNAMIC_DISPATCH(copy_grid)(from, to, rows, columns, element_bytes);
}

}  // namespace glowplug::cpu
#endif
