#include <type_traits>

#include "cpu/loops/folds.h"
#include "cpu/loops/rows.h"
#include "cpu/loops/with_type.h"

namespace glowplug::cpu {
namespace {

template <class T>
void scan_row(ir::Combine combine, const T* in, T* out, int64_t length) {
  using Total = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;
  const bool is_sum = combine == ir::Combine::kSum;
  Total total = is_sum ? 0 : 1;
  for (int64_t index = 0; index < length; ++index) {
    total = is_sum ? total + in[index] : total * in[index];
    out[index] = static_cast<T>(total);
  }
}

template <class T>
int64_t find_extreme(bool largest, const T* in, int64_t length) {
  int64_t position = 0;
  T best = in[0];
  for (int64_t index = 0; index < length; ++index) {
    const T value = in[index];
    if (largest ? value <= best : value >= best) continue;
    if (value != value) return index;
    best = value;
    position = index;
  }
  return position;
}

}  // namespace

void scan_rows(DType type, ir::Combine combine, Tile in, Tile out, int64_t rows, int64_t columns) {
  with_working_type(type, [&]<class T>(T) {
    for (int64_t row = 0; row < rows; ++row) scan_row(combine, in.row<T>(row), out.row<T>(row), columns);
  });
}

void find_extremes(DType type, ir::Reduction which, Tile in, Tile out, int64_t rows, int64_t columns) {
  if (type == DType::kFloat32) return fold_floats(which, in, out, rows, columns);
  with_working_type(type, [&]<class T>(T) {
    for (int64_t row = 0; row < rows; ++row) {
      *out.row<int64_t>(row) = find_extreme(which == ir::Reduction::kArgMax, in.row<T>(row), columns);
    }
  });
}

}  // namespace glowplug::cpu
