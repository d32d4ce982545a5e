#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "core/dim.h"
#include "core/wrapping.h"

namespace glowplug {

Dim element_count(const Shape& shape) { return std::ranges::fold_left(shape, Dim(1), std::multiplies()); }

int64_t element_count(const Extents& extents) { return std::ranges::fold_left(extents, int64_t{1}, wrapping::mul); }

bool is_static(const Shape& shape) { return std::ranges::all_of(shape, &Dim::is_constant); }

Shape to_shape(const Extents& extents) { return {extents.begin(), extents.end()}; }

Extents evaluate(const Shape& shape, std::span<const int64_t> symbols) {
  Extents extents;
  extents.reserve(shape.size());
  for (const Dim& dim : shape) extents.push_back(dim.evaluate(symbols));
  return extents;
}

Shape row_major_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

std::vector<int> axis_range(int first, int end) {
  return {std::from_range, std::views::iota(first, std::max(first, end))};
}

std::string to_string(const Shape& shape) {
  return fmt::format("[{}]", fmt::join(shape | std::views::transform(&Dim::to_string), ","));
}

std::string to_string(const Extents& extents) { return fmt::format("[{}]", fmt::join(extents, ",")); }

}  // namespace glowplug
