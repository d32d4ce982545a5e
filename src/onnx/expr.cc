#include "onnx/expr.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "onnx/model.h"

namespace glowplug::importer {
namespace {

using Source = ir::Coordinate::Source;

std::vector<ir::Value> values_of(const std::vector<Expr>& exprs) {
  return {std::from_range, exprs | std::views::transform(&Expr::value)};
}

}  // namespace

const Dim& Expr::size(int64_t axis) const { return shape()[normalize_axis(axis, rank())]; }

Expr Expr::like(double number) const {
  return with(dtype() == DType::kString ? builder_->constant(Tensor(dtype(), {})) : builder_->scalar(dtype(), number));
}

Expr Expr::like(const Dim& number) const { return with(builder_->symbolic(DType::kInt64, {}, {number})).cast(dtype()); }

Expr Expr::widened() const { return is_float(dtype()) && bits_of(dtype()) < 32 ? cast(DType::kFloat32) : *this; }

Expr Expr::unsqueeze(int axis) const { return regroup(axis, 0, {1}); }

Expr Expr::squeeze(int axis) const { return regroup(axis, 1, {}); }

Expr Expr::regroup(int axis, int count, const Shape& sizes) const {
  return reshape(joined(joined(part_of(shape(), 0, axis), sizes), part_of(shape(), axis + count, rank())));
}

Expr Expr::along(int axis, int rank) const {
  require(axis >= 0 && axis + this->rank() <= rank, "shape {} does not fit at axis {} of rank {}", to_string(shape()),
          axis, rank);
  Shape result(rank, 1);
  std::ranges::copy(shape(), result.begin() + axis);
  return reshape(std::move(result));
}

Expr Expr::move_axis(int from, int to) const {
  std::vector<int> order = axis_range(0, rank());
  order.erase(order.begin() + normalize_axis(from, rank()));
  order.insert(order.begin() + normalize_axis(to, rank()), normalize_axis(from, rank()));
  return transpose(std::move(order));
}

Expr Expr::slice(int axis, const Dim& start, const Dim& size, int64_t step) const {
  return with(builder_->slice_axis(value_, normalize_axis(axis, rank()), start, size, step));
}

Expr Expr::pad(int axis, const Dim& before, const Dim& after, const Expr& fill) const {
  Assumptions& assumptions = builder_->assumptions();
  const auto border = [&](const Dim& width) {
    Shape border_shape = shape();
    border_shape[axis] = width;
    return fill.broadcast(border_shape);
  };
  const bool crops_before = assumptions.less(before, 0);
  const bool crops_after = assumptions.less(after, 0);
  const Dim total = size(axis) + before + after;
  require(!assumptions.less(total, 0), "padding leaves axis {} with size {}", axis, assumptions.example(total));
  const Dim kept = size(axis) + (crops_before ? before : 0) + (crops_after ? after : 0);
  if (assumptions.less(kept, 0)) return border(total);

  std::vector<Expr> parts;
  if (!crops_before && before != 0) parts.push_back(border(before));
  parts.push_back(slice(axis, crops_before ? 0 - before : 0, kept));
  if (!crops_after && after != 0) parts.push_back(border(after));
  return concat(parts, axis);
}

Expr Expr::take(int axis, const Expr& indices) const {
  const Shape result = joined(joined(part_of(shape(), 0, axis), indices.shape()), part_of(shape(), axis + 1, rank()));
  ir::Gather how;
  for (int i = 0; i < rank(); ++i) how.coordinates.push_back({Source::kAxis, i < axis ? i : i + indices.rank() - 1});
  how.coordinates[axis] = {Source::kIndices, 0};
  const Expr placed = indices.along(axis, static_cast<int>(result.size()));
  return with(builder_->gather(value_, {placed.value()}, std::move(how), result));
}

Expr Expr::take_along(int axis, const Expr& indices) const {
  require(indices.rank() == rank(), "the indices have rank {}, expected {}", indices.rank(), rank());
  Shape others = shape();
  others[axis] = indices.size(axis);
  const Shape result = builder_->common_shape(others, indices.shape());
  others = result;
  others[axis] = size(axis);
  return with(
      builder_->gather(broadcast(others).value(), {indices.value()}, {coordinates_along(axis, rank())}, result));
}

Expr Expr::put_along(int axis, const Expr& indices, const Expr& updates, ir::Combine combine) const {
  return with(
      builder_->scatter(value_, updates.value(), {indices.value()}, {coordinates_along(axis, rank()), combine}));
}

Expr Expr::reduce(Reduction reduction, std::vector<int> axes) const {
  if (axes.empty()) return *this;
  for (int& axis : axes) axis = normalize_axis(axis, rank());
  std::ranges::sort(axes);
  axes.erase(std::ranges::unique(axes).begin(), axes.end());
  return with(builder_->reduce(value_, {reduction, std::move(axes)}));
}

Expr Expr::sorted_positions(int axis, const Dim& count, bool descending) const {
  const Expr rows = move_axis(axis, -1);
  const Shape others = part_of(rows.shape(), 0, rank() - 1);
  const Expr keys = rows.reshape({element_count(others), size(axis), 1});
  return with(builder_->sort(keys.value(), {descending}, count)).reshape(joined(others, {count})).move_axis(-1, axis);
}

Expr Term::beside(const Term& other) const {
  if (const auto* expr = std::get_if<Expr>(&content_)) return *expr;
  const auto& model = std::get<Expr>(other.content_);
  const auto* number = std::get_if<double>(&content_);
  return number != nullptr ? model.like(*number) : model.like(std::get<Dim>(content_));
}

Expr apply(ElementOp op, const Term& a, const Term& b) {
  const Expr left = a.beside(b);
  return left.with(left.builder().map(op, {left.value(), b.beside(a).value()}));
}

Expr where(const Expr& condition, const Term& a, const Term& b) {
  return condition.with(
      condition.builder().map(ElementOp::kSelect, {condition.value(), a.beside(b).value(), b.beside(a).value()}));
}

Expr normalize(const Expr& x, std::vector<int> axes, double epsilon, bool centred) {
  return x.with(x.builder().normalize(x.value(), {std::move(axes), epsilon, centred}));
}

Expr stack(const std::vector<Expr>& parts, int axis) {
  std::vector<Expr> rows;
  for (const Expr& part : parts) rows.push_back(part.unsqueeze(axis));
  return concat(rows, axis);
}

Expr saturate(const Expr& x, DType dtype) {
  const double limit = std::ldexp(1, bits_of(dtype) - (is_signed(dtype) ? 1 : 0));
  return clamp(x, is_signed(dtype) ? -limit : 0, limit - 1).cast(dtype);
}

Expr concat(const std::vector<Expr>& parts, int axis) {
  const Expr& first = parts.front();
  return first.with(first.builder().concat(values_of(parts), normalize_axis(axis, first.rank())));
}

Expr matmul(Expr a, Expr b, std::optional<DType> result) {
  require(a.rank() > 0 && b.rank() > 0, "a scalar cannot be an operand of a matrix product");
  const bool a_is_vector = a.rank() == 1;
  const bool b_is_vector = b.rank() == 1;
  if (a_is_vector) a = a.unsqueeze(0);
  if (b_is_vector) b = b.unsqueeze(1);
  Expr product = a.with(a.builder().product(a.value(), b.value(), result));
  if (a_is_vector) product = product.squeeze(product.rank() - 2);
  return b_is_vector ? product.squeeze(product.rank() - 1) : product;
}

Expr gather(const Expr& data, const std::vector<Expr>& indices) {
  ir::Gather how;
  Shape shape;
  for (const Expr& index : indices) {
    how.coordinates.push_back({Source::kIndices, static_cast<int>(how.coordinates.size())});
    shape = data.builder().common_shape(shape, index.shape());
  }
  return data.with(data.builder().gather(data.value(), values_of(indices), std::move(how), std::move(shape)));
}

std::vector<ir::Coordinate> coordinates_along(int axis, int rank) {
  std::vector<ir::Coordinate> coordinates(rank);
  for (int i = 0; i < rank; ++i) coordinates[i] = {Source::kAxis, i};
  coordinates[axis] = {Source::kIndices, 0};
  return coordinates;
}

Shape part_of(const Shape& shape, int first, int last) {
  require(0 <= first && first <= last && last <= std::ssize(shape), "shape {} has too few axes", to_string(shape));
  return {shape.begin() + first, shape.begin() + last};
}

Shape joined(Shape a, const Shape& b) {
  a.append_range(b);
  return a;
}

}  // namespace glowplug::importer
