// Products and convolutions of dequantised bytes become ones of signed bytes, with exact sums that are then scaled.
// Those of float8s become ones of those, with fp32 sums.
#include <algorithm>

#include "passes/rewrites/match.h"
#include "passes/rewrites/rules.h"

namespace glowplug::passes {
namespace {

using ir::Value;
using enum ir::ElementOp;

// (bytes - zero) * scale, all of one shape. The zero is an int32, and the scale is fp32.
struct Affine {
  Value bytes;
  Value zero;
  Value scale;
};
constexpr std::array kMembers = {&Affine::bytes, &Affine::zero, &Affine::scale};

bool is_zero(Value value) { return number_of(value) == 0; }

bool is_half_float(DType dtype) { return dtype == DType::kFloat16 || dtype == DType::kBfloat16; }
DType type_of_sums(const Affine& operand) { return is_float(operand.bytes->dtype) ? DType::kFloat32 : DType::kInt32; }

class ByteRewriter {
 public:
  ByteRewriter(Rewriter& rewriter, bool takes_float8)
      : rewriter_(rewriter), b_(rewriter.builder()), takes_float8_(takes_float8) {}

  Value rewrite(Value node) {
    const bool convolves = node->is<ir::Convolution>();
    const int rank = node->rank();
    std::vector<int> left_axes = {rank - 1};
    std::vector<int> right_axes = {rank - 2};
    if (convolves) {
      left_axes = axis_range(1, rank);
      right_axes = left_axes;
    }
    const std::optional<Affine> left = match(rewriter_[node->operands[0]], left_axes);
    const std::optional<Affine> right = match(rewriter_[node->operands[1]], right_axes);
    if (!left || !right || left->bytes->dtype != right->bytes->dtype || !fits(node, *right)) return nullptr;

    const Value sums = convolves ? convolve(*node, *left, *right) : multiply(*left, *right);
    if (node->dtype == DType::kInt32) return sums;
    const Value scale = b_.map(kMul, {left->scale, convolves ? by_filter(right->scale) : right->scale});
    return b_.cast(b_.map(kMul, {b_.cast(sums, DType::kFloat32), scale}), node->dtype);
  }

 private:
  // Sums of weights are taken in fp32, which is exact up to this depth. A float result's own sums then fit an int32.
  static bool fits(Value node, const Affine& right) {
    constexpr int64_t kDeepest = 32768;
    const Shape& shape = right.bytes->shape;
    const Dim depth =
        node->is<ir::Product>() ? shape.rbegin()[1] : element_count(Shape(shape.begin() + 1, shape.end()));
    return depth.is_constant() && depth.constant() <= kDeepest && (node->is<ir::Product>() || is_zero(right.zero));
  }

  // The zero and the scale come back with size 1 on the summed axes, along which they may not vary.
  std::optional<Affine> match(Value value, const std::vector<int>& summed) {
    std::optional<Affine> affine = decompose(value);
    if (!affine) return {};
    for (Value* parameter : {&affine->zero, &affine->scale}) {
      const Value distinct = *parameter = ir::without_broadcast(*parameter);
      if (std::ranges::any_of(summed, [&](int axis) { return distinct->shape[axis] != 1; })) return {};
    }
    return affine;
  }

  std::optional<Affine> decompose(Value value) {
    if (value->is_view()) {
      std::optional<Affine> affine = decompose(value->operands[0]);
      for (const auto member : kMembers) {
        if (affine) *affine.*member = b_.rebuild(*value, {*affine.*member});
      }
      return affine;
    }
    if (value->is<ir::Concat>()) return join(*value);
    if (is_op(value, kCast) && is_half_float(value->dtype) && is_op(value->operands[0], kMul))
      value = value->operands[0];
    if (is_op(value, kMul) && value->dtype == DType::kFloat32) {
      std::optional<Affine> affine = decompose(value->operands[0]);
      if (!affine || number_of(affine->scale) != 1) return {};
      affine->scale = value->operands[1];
      return affine;
    }
    const bool is_centred = is_op(value, kSub);
    const Value bytes = bytes_of_cast(is_centred ? value->operands[0] : value);
    if (bytes == nullptr || (value->dtype != DType::kFloat32 && value->dtype != DType::kInt16)) return {};
    const Value zero = is_centred ? whole_zero(ir::without_broadcast(value->operands[1])) : b_.scalar(DType::kInt32, 0);
    if (zero == nullptr || (is_float(bytes->dtype) && !is_zero(zero))) return {};
    return as_signed(bytes, zero);
  }

  Value bytes_of_cast(Value value) const {
    if (!is_op(value, kCast)) return nullptr;
    const DType stored = value->operands[0]->dtype;
    const bool is_float8 = stored == DType::kFloat8E4M3FN || stored == DType::kFloat8E5M2;
    return stored == DType::kInt8 || stored == DType::kUint8 || (is_float8 && takes_float8_) ? value->operands[0]
                                                                                             : nullptr;
  }

  // As an int32, if it is known to be a byte's value.
  Value whole_zero(Value zero) {
    if (const Value bytes = bytes_of_cast(zero)) {
      // A long list of zero points is not folded, and is most often all the same.
      const Value stored = bytes->is<ir::Reshape>() ? bytes->operands[0] : bytes;
      const Value uniform = stored->is<ir::Constant>() ? whole_zero(stored) : nullptr;
      if (uniform != nullptr && uniform->rank() == 0) return uniform;
      return is_float(bytes->dtype) ? nullptr : b_.cast(bytes, DType::kInt32);
    }
    if (zero->is<ir::Reshape>()) {
      const Value source = whole_zero(zero->operands[0]);
      return source != nullptr && source->rank() > 0 ? b_.reshape(source, zero->shape) : source;
    }
    const auto* constant = zero->as<ir::Constant>();
    if (constant == nullptr) return nullptr;
    const Tensor& tensor = constant->tensor;
    bool is_uniform = true;
    for (int64_t i = 0; i < tensor.size(); ++i) {
      const double number = tensor.float_at(i);
      if (!(number >= -128 && number <= 255) || number != static_cast<int>(number)) return nullptr;
      is_uniform &= number == tensor.float_at(0);
    }
    return is_uniform && tensor.size() > 0 ? b_.scalar(DType::kInt32, tensor.float_at(0))
                                           : b_.cast(zero, DType::kInt32);
  }

  Affine as_signed(Value bytes, Value zero) {
    if (bytes->dtype == DType::kUint8) {
      bytes = b_.cast(b_.map(kXor, {bytes, b_.scalar(DType::kUint8, 128)}), DType::kInt8);
      zero = b_.map(kSub, {zero, b_.scalar(DType::kInt32, 128)});
    }
    return {bytes, b_.broadcast(zero, bytes->shape), b_.broadcast(b_.scalar(DType::kFloat32, 1), bytes->shape)};
  }

  // Weights that were merged side by side.
  std::optional<Affine> join(const ir::Node& concat) {
    const int axis = concat.as<ir::Concat>()->axis;
    std::vector<Affine> parts;
    for (const Value operand : concat.operands) {
      const std::optional<Affine> part = decompose(operand);
      if (!part || (!parts.empty() && part->bytes->dtype != parts[0].bytes->dtype)) return {};
      parts.push_back(*part);
    }
    Affine whole{};
    for (const auto member : kMembers) {
      std::vector<Value> pieces;
      for (const Affine& part : parts) pieces.push_back(ir::without_broadcast(part.*member));
      const bool all_zero = std::ranges::all_of(pieces, is_zero);
      // Repeats along the other axes stay repeats.
      Shape thin(concat.rank(), 1);
      for (int i = 0; i < concat.rank(); ++i) {
        if (std::ranges::any_of(pieces, [&](Value piece) { return piece->shape[i] != 1; })) thin[i] = concat.shape[i];
      }
      for (size_t i = 0; i < pieces.size(); ++i) {
        thin[axis] = concat.operands[i]->shape[axis];
        pieces[i] = b_.broadcast(pieces[i], thin);
      }
      whole.*member = b_.broadcast(all_zero ? b_.scalar(pieces[0]->dtype, 0) : b_.concat(pieces, axis), concat.shape);
    }
    return whole;
  }

  Value ones(const Shape& shape) { return b_.broadcast(b_.scalar(DType::kFloat32, 1), shape); }
  Value less(Value sums, Value zero, Value others) {
    return b_.map(kSub, {sums, b_.map(kMul, {zero, b_.cast(others, DType::kInt32)})});
  }

  // Over the last axis but one, in fp32. The interpreter does a product much faster than a reduction.
  Value column_sums(Value bytes) {
    const Value wide = b_.cast(ir::without_broadcast(bytes), DType::kFloat32);
    const int axis = bytes->rank() - 2;
    if (wide->is_constant && wide->shape[axis] == bytes->shape[axis])
      return b_.product(ones({1, wide->shape[axis]}), wide);
    return b_.reduce(b_.cast(bytes, DType::kFloat32), {ir::Reduction::kSum, {axis}});
  }

  // (a - x)(b - y) = ab - xb - (a - x)y
  Value multiply(const Affine& left, const Affine& right) {
    Value sums = b_.product(left.bytes, right.bytes, type_of_sums(left));
    if (!is_zero(left.zero)) sums = less(sums, left.zero, column_sums(right.bytes));
    if (is_zero(right.zero)) return sums;
    const Value centred = b_.map(kSub, {b_.cast(left.bytes, DType::kInt32), left.zero});
    return less(sums, right.zero, b_.reduce(centred, {ir::Reduction::kSum, {centred->rank() - 1}}));
  }

  // Taps outside the image count for nothing, so what the zero adds depends on the position.
  Value convolve(const ir::Node& node, const Affine& image, const Affine& filters) {
    const ir::Convolution& how = *node.as<ir::Convolution>();
    const Shape spatial(node.shape.begin() + 2, node.shape.end());
    const Value sums = b_.convolution(image.bytes, filters.bytes, how, spatial, type_of_sums(image));
    if (is_zero(image.zero)) return sums;
    Shape shape = filters.bytes->shape;
    const Dim taps = element_count(Shape(shape.begin() + 2, shape.end()));
    Value by_tap = column_sums(b_.reshape(filters.bytes, {shape[0], shape[1], taps}));
    shape[1] = 1;
    by_tap = b_.reshape(by_tap, shape);
    if (taps == 1 && how.sliding.pads == Shape(spatial.size(), 0) && fits_inside(node))
      return less(sums, image.zero, by_filter(by_tap));
    Shape plane = image.bytes->shape;
    plane[0] = plane[1] = 1;
    // Channels last, as the sums are.
    std::vector<int> order = axis_range(0, node.rank());
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    Value covered = b_.convolution(ones(plane), by_tap, {how.sliding, 1}, spatial);
    covered = b_.cast(b_.transpose(covered, order), DType::kInt32);
    std::ranges::sort(order);
    std::rotate(order.begin() + 1, order.end() - 1, order.end());
    return less(sums, image.zero, b_.transpose(covered, order));
  }

  // Whether a window of one tap stays inside the image.
  bool fits_inside(const ir::Node& node) const {
    const Extents& strides = node.as<ir::Convolution>()->sliding.strides;
    for (int axis = 2; axis < node.rank(); ++axis) {
      if (!b_.assumptions().less((node.shape[axis] - 1) * strides[axis - 2], node.operands[0]->shape[axis]))
        return false;
    }
    return true;
  }

  // From [M, 1, ...] to [1, M, ...].
  Value by_filter(Value values) {
    Shape shape = values->shape;
    std::swap(shape[0], shape[1]);
    return b_.reshape(values, shape);
  }

  Rewriter& rewriter_;
  ir::Builder& b_;
  bool takes_float8_;
};

}  // namespace

Value multiply_bytes(Rewriter& rewriter, Value node, bool takes_float8) {
  const bool has_plain_result =
      node->dtype == DType::kFloat32 || node->dtype == DType::kInt32 || is_half_float(node->dtype);
  return node->is<ir::Product, ir::Convolution>() && has_plain_result
             ? ByteRewriter(rewriter, takes_float8).rewrite(node)
             : nullptr;
}

}  // namespace glowplug::passes
