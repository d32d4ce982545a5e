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

// Four rows, by four columns for each block of 128 bits that `Tag` has.
template <class Tag>
HWY_INLINE void transpose_tile(Tag tag, Grid from, Grid to) {
  const auto read = [&](int64_t column) GLOWPLUG_INLINE {
    const hn::Full128<float> four;
    if constexpr (hn::MaxLanes(Tag()) == 4) {
      return hn::LoadU(tag, address(from, 0, column));
    } else {
      return hn::Combine(tag, hn::LoadU(four, address(from, 0, column + 4)), hn::LoadU(four, address(from, 0, column)));
    }
  };
  const auto a = read(0);
  const auto b = read(1);
  const auto c = read(2);
  const auto d = read(3);
  const auto ac_low = hn::InterleaveLower(tag, a, c);
  const auto bd_low = hn::InterleaveLower(tag, b, d);
  const auto ac_high = hn::InterleaveUpper(tag, a, c);
  const auto bd_high = hn::InterleaveUpper(tag, b, d);
  hn::StoreU(hn::InterleaveLower(tag, ac_low, bd_low), tag, address(to, 0, 0));
  hn::StoreU(hn::InterleaveUpper(tag, ac_low, bd_low), tag, address(to, 1, 0));
  hn::StoreU(hn::InterleaveLower(tag, ac_high, bd_high), tag, address(to, 2, 0));
  hn::StoreU(hn::InterleaveUpper(tag, ac_high, bd_high), tag, address(to, 3, 0));
}

// The source's columns and the target's rows are contiguous.
void transpose(Grid from, Grid to, int64_t rows, int64_t columns) {
  from.row_stride = to.column_stride = kFloatBytes;  // so that the compiler knows
  const hn::CappedTag<float, 8> wide;
  constexpr auto kWide = static_cast<int64_t>(hn::MaxLanes(wide));
  const int64_t whole_rows = rows / 4 * 4;
  const int64_t whole_columns = columns / 4 * 4;
  constexpr int64_t kBand = kCacheLine / kFloatBytes;
  for (int64_t band = 0; band < whole_columns; band += kBand) {
    const int64_t end = std::min(band + kBand, whole_columns);
    for (int64_t row = 0; row < whole_rows; row += 4) {
      int64_t column = band;
      for (; column + kWide <= end; column += kWide)
        transpose_tile(wide, moved(from, row, column), moved(to, row, column));
      if (column < end) transpose_tile(hn::Full128<float>(), moved(from, row, column), moved(to, row, column));
    }
  }
  copy_each<4>(moved(from, 0, whole_columns), moved(to, 0, whole_columns), whole_rows, columns - whole_columns);
  copy_each<4>(moved(from, whole_rows, 0), moved(to, whole_rows, 0), rows - whole_rows, columns);
}

// Between kPlanes rows, such as a picture's colours, and pixels that lie one after another. Gives the columns done.
template <class T, int kPlanes, bool kInterleaves>
int64_t copy_planes(Grid planes, std::byte* pixels, int64_t columns) {
  const hn::ScalableTag<T> tag;
  constexpr auto kStep = static_cast<int64_t>(hn::MaxLanes(tag));
  for (int64_t column = 0; column + kStep <= columns; column += kStep) {
    const auto plane = [&](int row) GLOWPLUG_INLINE { return reinterpret_cast<T*>(moved(planes, row, column).data); };
    T* joined = reinterpret_cast<T*>(pixels) + column * kPlanes;
    if constexpr (kInterleaves) {
      const auto a = hn::LoadU(tag, plane(0));
      const auto b = hn::LoadU(tag, plane(1));
      kPlanes == 2 ? hn::StoreInterleaved2(a, b, tag, joined)
                   : hn::StoreInterleaved3(a, b, hn::LoadU(tag, plane(2)), tag, joined);
    } else {
      auto a = hn::Zero(tag);
      auto b = a;
      auto c = a;
      kPlanes == 2 ? hn::LoadInterleaved2(tag, joined, a, b) : hn::LoadInterleaved3(tag, joined, a, b, c);
      hn::StoreU(a, tag, plane(0));
      hn::StoreU(b, tag, plane(1));
      if (kPlanes == 3) hn::StoreU(c, tag, plane(2));
    }
  }
  return columns / kStep * kStep;
}

template <class T, int kPlanes>
bool try_planes(Grid from, Grid to, int64_t columns) {
  constexpr int64_t kBytes = sizeof(T);
  const auto are_pixels = [](Grid grid) { return grid.row_stride == kBytes && grid.column_stride == kPlanes * kBytes; };
  int64_t done = 0;
  if (from.column_stride == kBytes && are_pixels(to)) done = copy_planes<T, kPlanes, true>(from, to.data, columns);
  if (to.column_stride == kBytes && are_pixels(from)) done = copy_planes<T, kPlanes, false>(to, from.data, columns);
  if (done > 0) copy_each<kBytes>(moved(from, 0, done), moved(to, 0, done), kPlanes, columns - done);
  return done > 0;
}

void copy_grid(const Grid& from, const Grid& to, int64_t rows, int64_t columns, int64_t bytes) {
  if (bytes == 4 && rows == 2 && try_planes<float, 2>(from, to, columns)) return;
  if (bytes == 4 && rows == 3 && try_planes<float, 3>(from, to, columns)) return;
  if (bytes == 1 && rows == 3 && try_planes<uint8_t, 3>(from, to, columns)) return;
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
