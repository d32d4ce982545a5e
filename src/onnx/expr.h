#pragma once

#include <variant>
#include <vector>

#include "ir/builder.h"

namespace glowplug::importer {

using ir::ElementOp;
using ir::Reduction;

// A value together with its builder, so that a lowering reads as the formula that it computes.
class Expr {
 public:
  Expr(ir::Builder& builder, ir::Value value) : builder_(&builder), value_(value) {}
  ir::Builder& builder() const { return *builder_; }
  ir::Value value() const { return value_; }
  Expr with(ir::Value value) const { return {*builder_, value}; }

  DType dtype() const { return value_->dtype; }
  const Shape& shape() const { return value_->shape; }
  int rank() const { return value_->rank(); }
  const Dim& size(int64_t axis) const;  // may count from the end
  Dim count() const { return element_count(shape()); }

  // A scalar of this type. For strings it is the empty one, which they are padded with.
  Expr like(double number) const;
  Expr like(const Dim& number) const;
  Expr cast(DType dtype) const { return with(builder_->cast(value_, dtype)); }
  // In fp32 if it is a narrower float, for formulas of several steps.
  Expr widened() const;
  Expr map(ElementOp op) const { return with(builder_->map(op, {value_})); }

  Expr reshape(Shape shape) const { return with(builder_->reshape(value_, std::move(shape))); }
  Expr flatten() const { return reshape({count()}); }
  Expr scalar() const { return reshape({}); }
  Expr unsqueeze(int axis) const;
  Expr squeeze(int axis) const;
  // Replaces `count` axes from `axis` on by `sizes`.
  Expr regroup(int axis, int count, const Shape& sizes) const;
  // Adds axes of size 1 on both sides, so that the first one becomes `axis` of `rank`.
  Expr along(int axis, int rank) const;
  Expr transpose(std::vector<int> order) const { return with(builder_->transpose(value_, std::move(order))); }
  Expr move_axis(int from, int to) const;
  Expr broadcast(const Shape& shape) const { return with(builder_->broadcast(value_, shape)); }
  Expr slice(int axis, const Dim& start, const Dim& size, int64_t step = 1) const;
  Expr at(int axis, const Dim& index) const { return slice(axis, index, 1).squeeze(axis); }
  Expr reverse(int axis) const { return slice(axis, size(axis) - 1, size(axis), -1); }
  // A negative amount crops.
  Expr pad(int axis, const Dim& before, const Dim& after, const Expr& fill) const;

  // As ONNX's Gather: the axes of `indices` take the place of `axis`.
  Expr take(int axis, const Expr& indices) const;
  // As ONNX's GatherElements, except that the other axes broadcast.
  Expr take_along(int axis, const Expr& indices) const;
  // As ONNX's ScatterElements. The indices are broadcast to the shape of the updates.
  Expr put_along(int axis, const Expr& indices, const Expr& updates, ir::Combine combine = ir::Combine::kReplace) const;
  // The reduced axes stay, with size 1. No axes: unchanged.
  Expr reduce(Reduction reduction, std::vector<int> axes) const;
  Expr scan(ir::Combine combine, int axis) const { return with(builder_->scan(value_, {combine, axis})); }
  Expr softmax(int axis, bool log = false) const { return with(builder_->softmax(value_, {axis, log})); }
  // The positions of the first `count` elements along `axis`, in order.
  Expr sorted_positions(int axis, const Dim& count, bool descending) const;
  Expr sum(int axis) const { return reduce(Reduction::kSum, {axis}); }

 private:
  ir::Builder* builder_;
  ir::Value value_;
};

// An operand of arithmetic. A number takes the type of the expression beside it.
class Term {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Term(const Expr& expr) : content_(expr) {}
  Term(double number) : content_(std::in_place_type<double>, number) {}
  Term(const Dim& number) : content_(number) {}
  // NOLINTEND(google-explicit-constructor)
  Expr beside(const Term& other) const;

 private:
  std::variant<Expr, double, Dim> content_;
};

Expr apply(ElementOp op, const Term& a, const Term& b);
inline Expr operator+(const Term& a, const Term& b) { return apply(ElementOp::kAdd, a, b); }
inline Expr operator-(const Term& a, const Term& b) { return apply(ElementOp::kSub, a, b); }
inline Expr operator*(const Term& a, const Term& b) { return apply(ElementOp::kMul, a, b); }
inline Expr operator/(const Term& a, const Term& b) { return apply(ElementOp::kDiv, a, b); }
inline Expr operator%(const Term& a, const Term& b) { return apply(ElementOp::kMod, a, b); }
inline Expr operator&(const Term& a, const Term& b) { return apply(ElementOp::kAnd, a, b); }
inline Expr operator|(const Term& a, const Term& b) { return apply(ElementOp::kOr, a, b); }
inline Expr operator<(const Term& a, const Term& b) { return apply(ElementOp::kLess, a, b); }
inline Expr operator<=(const Term& a, const Term& b) { return apply(ElementOp::kLessEqual, a, b); }
inline Expr operator>(const Term& a, const Term& b) { return b < a; }
inline Expr operator>=(const Term& a, const Term& b) { return b <= a; }
inline Expr operator-(const Expr& x) { return x.map(ElementOp::kNeg); }
inline Expr operator!(const Expr& x) { return x.map(ElementOp::kNot); }
inline Expr equal(const Term& a, const Term& b) { return apply(ElementOp::kEqual, a, b); }
inline Expr minimum(const Term& a, const Term& b) { return apply(ElementOp::kMin, a, b); }
inline Expr maximum(const Term& a, const Term& b) { return apply(ElementOp::kMax, a, b); }
inline Expr power(const Term& a, const Term& b) { return apply(ElementOp::kPow, a, b); }
inline Expr clamp(const Expr& x, const Term& low, const Term& high) { return minimum(maximum(x, low), high); }
Expr where(const Expr& condition, const Term& a, const Term& b);

inline Expr abs(const Expr& x) { return x.map(ElementOp::kAbs); }
inline Expr floor(const Expr& x) { return x.map(ElementOp::kFloor); }
inline Expr ceil(const Expr& x) { return x.map(ElementOp::kCeil); }
inline Expr round(const Expr& x) { return x.map(ElementOp::kRound); }
inline Expr sqrt(const Expr& x) { return x.map(ElementOp::kSqrt); }
inline Expr exp(const Expr& x) { return x.map(ElementOp::kExp); }
inline Expr ln(const Expr& x) { return x.map(ElementOp::kLog); }
inline Expr tanh(const Expr& x) { return x.map(ElementOp::kTanh); }
inline Expr sigmoid(const Expr& x) { return x.map(ElementOp::kSigmoid); }
inline Expr sin(const Expr& x) { return x.map(ElementOp::kSin); }
inline Expr cos(const Expr& x) { return x.map(ElementOp::kCos); }
inline Expr is_nan(const Expr& x) { return x.map(ElementOp::kIsNan); }

// Without the subtraction of the mean unless `centred`.
Expr normalize(const Expr& x, std::vector<int> axes, double epsilon, bool centred);
// Along a new axis.
Expr stack(const std::vector<Expr>& parts, int axis);
// Whole floats as an integer type, clamped to its range.
Expr saturate(const Expr& x, DType dtype);
Expr concat(const std::vector<Expr>& parts, int axis);
// As NumPy's matmul.
Expr matmul(Expr a, Expr b, std::optional<DType> result = {});
// Elements of `data` at the given coordinates, one index tensor for each of its axes. They broadcast.
Expr gather(const Expr& data, const std::vector<Expr>& indices);

// `axis` comes from the one index tensor, and the others from the position in it.
std::vector<ir::Coordinate> coordinates_along(int axis, int rank);
Shape part_of(const Shape& shape, int first, int last);
Shape joined(Shape a, const Shape& b);

}  // namespace glowplug::importer
