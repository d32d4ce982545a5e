// The primitives that look at many elements for each result.
#include <algorithm>
#include <limits>

#include "core/error.h"
#include "ir/builder.h"
#include "ir/builder/checks.h"

namespace glowplug::ir {
namespace {

bool is_number(DType type) { return is_float(type) || is_integer(type); }

void check_rank(std::string_view operation, Value x, int least, int most) {
  if (x->rank() < least || x->rank() > most) {
    fail(ErrorKind::kInvalidModel, "{} expected rank {}{}, got {}", operation, least, least == most ? "" : " or more",
         x->rank());
  }
}

DType type_of_sums(std::string_view operation, Value a, Value b, std::optional<DType> result) {
  check_same_type(operation, a, b);
  check_type(operation, a->dtype, is_number(a->dtype));
  const DType dtype = result.value_or(a->dtype);
  if (!is_number(dtype) || is_float(dtype) != is_float(a->dtype)) {
    fail(ErrorKind::kUnsupported, "a {} of {} tensors cannot give {}", operation, name_of(a->dtype), name_of(dtype));
  }
  return dtype;
}

void check_positive(std::string_view what, const Extents& values, size_t count) {
  if (values.size() != count || std::ranges::any_of(values, [](int64_t value) { return value < 1; })) {
    fail(ErrorKind::kInvalidModel, "expected {} positive {}, got {}", count, what, glowplug::to_string(values));
  }
}

Shape slid_shape(Assumptions& assumptions, Value x, const Dim& channels, const Sliding& sliding, const Shape& spatial) {
  check_positive("strides", sliding.strides, spatial.size());
  check_positive("dilations", sliding.dilations, spatial.size());
  if (sliding.pads.size() != spatial.size()) {
    fail(ErrorKind::kInvalidModel, "expected {} leading pads, got {}", spatial.size(), sliding.pads.size());
  }
  Shape shape{x->shape[0], channels};
  shape.append_range(spatial);
  check_sizes(assumptions, shape);
  return shape;
}

bool divides(Assumptions& assumptions, const Dim& divisor, const Dim& size) {
  return size.exact_div(divisor) || assumptions.equal(floor_div(size, divisor) * divisor, size);
}

Shape batch_of(Value x) { return {x->shape.begin(), x->shape.end() - 2}; }

Shape matrices(Shape batch, const Dim& rows, const Dim& columns) {
  batch.insert(batch.end(), {rows, columns});
  return batch;
}

}  // namespace

Value Builder::reduce(Value x, Reduce how) {
  sort_and_check_axes(x, how.axes);
  const bool is_arithmetic =
      how.reduction == Reduction::kSum || how.reduction == Reduction::kMean || how.reduction == Reduction::kProduct;
  check_type("this reduction", x->dtype, is_arithmetic ? is_number(x->dtype) : x->dtype != DType::kString);
  Shape shape = x->shape;
  for (const int axis : how.axes) shape[axis] = 1;
  const bool gives_position = how.reduction == Reduction::kArgMin || how.reduction == Reduction::kArgMax;
  if (gives_position && (how.axes.size() != 1 || assumptions_.equal(x->shape[how.axes[0]], 0))) {
    fail_shapes(assumptions_, "find an extreme between", x->shape, shape, "expected one axis that is not empty");
  }
  return add(std::move(how), {x}, gives_position ? DType::kInt64 : x->dtype, std::move(shape));
}

Value Builder::scan(Value x, Scan how) {
  check_axis(x, how.axis);
  check_type("scan", x->dtype, is_number(x->dtype));
  if (how.combine != Combine::kSum && how.combine != Combine::kProduct)
    fail(ErrorKind::kInternal, "a scan adds or multiplies");
  return add(how, {x}, x->dtype, x->shape);
}

Value Builder::softmax(Value x, Softmax how) {
  check_axis(x, how.axis);
  check_type("softmax", x->dtype, is_float(x->dtype));
  return add(how, {x}, x->dtype, x->shape);
}

Value Builder::normalize(Value x, Normalize how) {
  sort_and_check_axes(x, how.axes);
  check_type("normalize", x->dtype, is_float(x->dtype));
  return add(std::move(how), {x}, x->dtype, x->shape);
}

Value Builder::product(Value a, Value b, std::optional<DType> result) {
  const DType dtype = type_of_sums("product", a, b, result);
  for (Value operand : {a, b}) check_rank("product", operand, 2, std::numeric_limits<int>::max());
  const Dim rows = a->shape[a->rank() - 2];
  const Dim depth = b->shape[b->rank() - 2];
  const Dim columns = b->shape.back();
  if (!assumptions_.equal(a->shape.back(), depth)) {
    fail_shapes(assumptions_, "multiply", a->shape, b->shape,
                "expected as many columns in the first as rows in the second");
  }
  const Shape batch = common_shape(batch_of(a), batch_of(b));
  a = broadcast(a, matrices(batch, rows, a->shape.back()));
  b = broadcast(b, matrices(batch, depth, columns));
  return add(Product{}, {a, b}, dtype, matrices(batch, rows, columns));
}

Value Builder::convolution(Value x, Value weights, Convolution how, const Shape& spatial, std::optional<DType> result) {
  const DType dtype = type_of_sums("convolution", x, weights, result);
  const int rank = static_cast<int>(spatial.size()) + 2;
  for (Value operand : {x, weights}) check_rank("convolution", operand, rank, rank);
  if (how.groups < 1 || !assumptions_.equal(x->shape[1], weights->shape[1] * how.groups) ||
      !divides(assumptions_, how.groups, weights->shape[0])) {
    fail_shapes(assumptions_, "convolve", x->shape, weights->shape,
                fmt::format("expected weights of [a multiple of {0}, channels / {0}, kernel...]", how.groups));
  }
  Shape shape = slid_shape(assumptions_, x, weights->shape[0], how.sliding, spatial);
  return add(std::move(how), {x, weights}, dtype, std::move(shape));
}

Value Builder::window(Value x, Window how, const Shape& spatial) {
  const int rank = static_cast<int>(spatial.size()) + 2;
  check_rank("window", x, rank, rank);
  check_type("window", x->dtype, is_number(x->dtype));
  check_positive("kernel sizes", how.kernel, spatial.size());
  if (how.reduction != Reduction::kSum && how.reduction != Reduction::kMean && how.reduction != Reduction::kMax) {
    fail(ErrorKind::kInternal, "a window takes a sum, a mean or a maximum");
  }
  Shape shape = slid_shape(assumptions_, x, x->shape[1], how.sliding, spatial);
  return add(std::move(how), {x}, x->dtype, std::move(shape));
}

Value Builder::attention(Value q, Value k, Value v, Value bias_or_null, Attention how) {
  check_type("attention", q->dtype, is_float(q->dtype));
  std::vector<Value> operands{q, k, v};
  for (Value operand : operands) {
    check_same_type("attention", q, operand);
    check_rank("attention", operand, 4, 4);
  }
  const auto agree = [&](Value a, Value b, int axis) { return assumptions_.equal(a->shape[axis], b->shape[axis]); };
  if (!agree(q, k, 0) || !agree(q, k, 3) || !divides(assumptions_, k->shape[1], q->shape[1])) {
    fail_shapes(assumptions_, "attend with query and key", q->shape, k->shape,
                "expected one batch size, one head size, and whole groups of query heads");
  }
  if (!agree(k, v, 0) || !agree(k, v, 1) || !agree(k, v, 2)) {
    fail_shapes(assumptions_, "attend with key and value", k->shape, v->shape, "only the last axis may differ");
  }
  how.has_bias = bias_or_null != nullptr;
  if (how.has_bias) {
    check_type("an attention bias", bias_or_null->dtype, is_float(bias_or_null->dtype));
    operands.push_back(broadcast(bias_or_null, matrices(batch_of(q), q->shape[2], k->shape[2])));
  }
  return add(std::move(how), std::move(operands), q->dtype, matrices(batch_of(q), q->shape[2], v->shape[3]));
}

Value Builder::sort(Value keys, Sort how, Dim count) {
  check_rank("sort", keys, 3, 3);
  Shape shape{keys->shape[0], std::move(count)};
  if (assumptions_.less(shape[1], 0) || assumptions_.less(keys->shape[1], shape[1])) {
    fail_shapes(assumptions_, "sort between", keys->shape, shape, "expected no more positions than keys");
  }
  return add(how, {keys}, DType::kInt64, std::move(shape));
}

Value Builder::suppress(Value boxes, Value scores, Value threshold, Dim count) {
  for (Value operand : {boxes, scores, threshold}) {
    check_type("suppression", operand->dtype, operand->dtype == DType::kFloat32);
    check_rank("suppression", operand, operand == threshold ? 0 : 3, operand == threshold ? 0 : 3);
  }
  if (!assumptions_.equal(boxes->shape[0], scores->shape[0]) ||
      !assumptions_.equal(boxes->shape[1], scores->shape[2]) || !assumptions_.equal(boxes->shape[2], 4)) {
    fail_shapes(assumptions_, "pair boxes and scores of", boxes->shape, scores->shape,
                "expected [batch, boxes, 4] and [batch, classes, boxes]");
  }
  Shape shape{scores->shape[0], scores->shape[1], std::move(count)};
  check_sizes(assumptions_, shape);
  return add(Suppress{}, {boxes, scores, threshold}, DType::kInt64, std::move(shape));
}

}  // namespace glowplug::ir
