#include "passes/strided.h"

#include <algorithm>
#include <cstdlib>

namespace glowplug::passes {

AxisOrder row_major_order(int rank) { return axis_range(0, rank); }

AxisOrder order_with_innermost(int rank, int axis) {
  AxisOrder order = row_major_order(rank);
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  return order;
}

AxisOrder order_like(const Shape& strides, const Assumptions& assumptions) {
  // Sizes of 1 in this call would make strides tie.
  Extents symbols(assumptions.examples().begin(), assumptions.examples().end());
  for (int64_t& symbol : symbols) symbol = std::max<int64_t>(symbol, 2);
  const Extents sizes = evaluate(strides, symbols);

  AxisOrder order = row_major_order(static_cast<int>(strides.size()));
  std::erase_if(order, [&](int axis) { return sizes[axis] == 0; });
  std::ranges::stable_sort(order, std::greater{}, [&](int axis) { return std::abs(sizes[axis]); });
  // A repeated axis follows its neighbour, so that a later Reshape can merge the two.
  for (int axis = 0; axis < static_cast<int>(sizes.size()); ++axis) {
    if (sizes[axis] == 0) order.insert(axis == 0 ? order.begin() : std::ranges::find(order, axis - 1) + 1, axis);
  }
  return order;
}

Shape dense_strides(const Shape& shape, const AxisOrder& order) {
  Shape strides(shape.size());
  Dim stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    if (shape[*axis] != 1) strides[*axis] = stride;
    stride = stride * shape[*axis];
  }
  return strides;
}

std::optional<AxisOrder> dense_order(const ir::Access& access, const Shape& shape, const Dim& size) {
  AxisOrder left = row_major_order(static_cast<int>(shape.size()));
  AxisOrder order;
  Dim covered = 1;
  while (!left.empty()) {
    const auto next =
        std::ranges::find_if(left, [&](int axis) { return shape[axis] == 1 || access.strides[axis] == covered; });
    if (next == left.end()) return {};
    covered = covered * shape[*next];
    order.insert(order.begin(), *next);
    left.erase(next);
  }
  if (access.offset != 0 || covered != size) return {};
  return order;
}

std::optional<Shape> reshape_strides(const Shape& strides, const Shape& from, const Shape& to) {
  Shape result(to.size());
  std::vector<ir::Run> runs = ir::runs_from_innermost(strides, from);
  if (runs.empty() || element_count(from) == 0) return result;
  auto run = runs.begin();
  for (size_t axis = to.size(); axis-- > 0;) {
    if (to[axis] == 1) continue;
    result[axis] = run->stride;
    run->stride = run->stride * to[axis];
    // The counts are equal, even where their expressions differ, so the outermost run takes whatever is left.
    if (run + 1 == runs.end()) continue;
    const std::optional<Dim> left = run->size.exact_div(to[axis]);
    if (!left) return {};
    run->size = *left;
    if (run->size == 1) ++run;
  }
  return result;
}

std::optional<ir::Access> through_view(ir::Access access, const ir::Node& view) {
  if (const auto* transpose = view.as<ir::Transpose>()) {
    access.strides = permuted(access.strides, transpose->order);
  } else if (const auto* slice = view.as<ir::Slice>()) {
    for (int axis = 0; axis < view.rank(); ++axis) {
      access.offset = access.offset + slice->starts[axis] * access.strides[axis];
      access.strides[axis] = view.shape[axis] == 1 ? Dim(0) : access.strides[axis] * slice->steps[axis];
    }
  } else if (view.is<ir::Reshape>()) {
    std::optional<Shape> strides = reshape_strides(access.strides, view.operands[0]->shape, view.shape);
    if (!strides) return {};
    access.strides = std::move(*strides);
  }
  return access;
}

Shape permuted(const Shape& values, const AxisOrder& order) {
  Shape result;
  for (const int axis : order) result.push_back(values[axis]);
  return result;
}

}  // namespace glowplug::passes
