#include "onnx/ops/quantization.h"

#include "onnx/ops/casts.h"
#include "onnx/ops/families.h"
#include "onnx/ops/sliding.h"

namespace glowplug::importer {
namespace {

bool is_single(const Expr& x) { return x.builder().assumptions().equal(x.count(), 1); }

Expr vector_along(const Expr& x, int axis, int rank) {
  if (is_single(x)) return x.scalar();
  return x.rank() == 1 ? x.along(normalize_axis(axis, rank), rank) : x;
}

// A scale or zero point for the whole tensor, for each index of an axis, or for each block along it.
Expr parameter(const Lowering& c, size_t index) {
  const Expr x = c.input(0);
  const Expr given = c.input(index);
  if (is_single(given)) return given.scalar();
  const int axis = normalize_axis(c.node.get<int64_t>("axis", 1), x.rank());
  if (c.node.flag("block_size"))
    return repeat_blocks(c.input(index, x.rank()), axis, c.positive("block_size"), x.size(axis));
  c.expect_size(fmt::format("the size of input {}", index), c.input(index, 1).size(0), x.size(axis));
  return given.along(axis, x.rank());
}

DType arithmetic_type(const Expr& scale) {
  return scale.dtype() == DType::kFloat8E8M0 ? DType::kFloat32 : scale.dtype();
}

void quantize_linear(Lowering& c) {
  const DType dtype = c.node.has_input(2) ? c.input(2).dtype() : c.dtype("output_dtype", DType::kUint8);
  const DType precision = c.dtype("precision", arithmetic_type(c.input(1)));
  Expr steps = (c.input(0).cast(precision) / parameter(c, 1).cast(precision)).widened();
  if (is_integer(dtype)) steps = round(steps);
  if (c.node.has_input(2)) steps = steps + parameter(c, 2).cast(steps.dtype());
  c.set(is_integer(dtype) ? saturate(steps, dtype) : convert(c, steps, dtype));
}

void dequantize_linear(Lowering& c) {
  Expr x = c.input(0).cast(DType::kFloat32);
  if (c.node.has_input(2)) x = x - parameter(c, 2).cast(DType::kFloat32);
  c.set((x * parameter(c, 1).cast(DType::kFloat32)).cast(c.dtype("output_dtype", arithmetic_type(c.input(1)))));
}

void dynamic_quantize_linear(Lowering& c) {
  const auto [values, scale, zero] = quantize_dynamically(c.input(0));
  c.set(0, values);
  c.set(1, scale);
  c.set(2, zero);
}

Quantized unscaled_input(const Lowering& c, size_t values, size_t zero) {
  return {c.input(values), c.scalar(DType::kFloat32, 1), c.optional_input(zero).value_or(c.input(values).like(0))};
}

void qlinear_matmul(Lowering& c) {
  const Quantized a = quantized_input(c, 0, 1, 2);
  const Quantized b = quantized_input(c, 3, 4, 5);
  const Expr output_scale = c.input(6).scalar().widened();
  if (is_float(a.values.dtype()) || is_float(b.values.dtype()) || is_float(c.input(7).dtype())) {
    const Expr steps = matmul(a.along(-2).real(), b.along(-1).real()) / output_scale;
    return c.set(requantize(c, steps, 7, a.values.dtype()));
  }
  const Expr ratio = a.along(-2).scale * b.along(-1).scale / output_scale;
  c.set(requantize(c, integer_product(a, b).cast(DType::kFloat32) * ratio, 7, a.values.dtype()));
}

Expr integer_convolution(const Lowering& c, const Quantized& x, const Quantized& weights) {
  return convolve(c, x.along(1).centred(), weights.along(0).centred(), DType::kInt32);
}

void qlinear_conv(Lowering& c) {
  const Quantized x = quantized_input(c, 0, 1, 2);
  const Quantized weights = quantized_input(c, 3, 4, 5);
  const Expr sums = with_bias(c, integer_convolution(c, x, weights), 8).cast(DType::kFloat32);
  const Expr ratio = x.scale.scalar() * vector_along(weights.scale, 1, sums.rank()) / c.input(6).scalar();
  c.set(requantize(c, sums * ratio, 7, x.values.dtype()));
}

}  // namespace

Expr Quantized::real() const { return (values.cast(DType::kFloat32) - zero.cast(DType::kFloat32)) * scale; }

Expr Quantized::centred() const { return values.cast(DType::kInt16) - zero.cast(DType::kInt16); }

Quantized Quantized::along(int axis) const {
  return {values, vector_along(scale, axis, values.rank()), vector_along(zero, axis, values.rank())};
}

Quantized quantized_input(const Lowering& c, size_t values, size_t scale, size_t zero) {
  Quantized input = unscaled_input(c, values, zero);
  input.scale = c.input(scale).cast(DType::kFloat32);
  return input;
}

Quantized quantize_dynamically(const Expr& x) {
  const std::vector<int> all = axis_range(0, x.rank());
  const Expr low = minimum(x.reduce(Reduction::kMin, all), 0).scalar();
  const Expr high = maximum(x.reduce(Reduction::kMax, all), 0).scalar();
  const Expr scale = where(equal(low, high), 1, (high - low) / 255);
  const Expr zero = round(clamp(-low / scale, 0, 255));
  return {saturate(round(x / scale) + zero, DType::kUint8), scale, zero.cast(DType::kUint8)};
}

Expr requantize(const Lowering& c, const Expr& steps, size_t zero, DType fallback) {
  const Expr given = c.optional_input(zero).value_or(c.scalar(fallback, 0)).scalar();
  const Expr offset = given.cast(steps.dtype());
  return is_float(given.dtype()) ? (steps + offset).cast(given.dtype())
                                 : saturate(round(steps) + offset, given.dtype());
}

Expr integer_product(const Quantized& a, const Quantized& b) {
  return matmul(a.along(-2).centred(), b.along(-1).centred(), DType::kInt32);
}

Expr real_product(const Quantized& a, const Quantized& b) {
  return integer_product(a, b).cast(DType::kFloat32) * (a.along(-2).scale * b.along(-1).scale);
}

Expr repeat_blocks(const Expr& x, int axis, int64_t block, const Dim& size) {
  Assumptions& assumptions = x.builder().assumptions();
  require(assumptions.equal(x.size(axis), ceil_div(size, block)), "{} blocks of {} do not cover {} elements",
          assumptions.example(x.size(axis)), block, assumptions.example(size));
  Shape repeated = x.unsqueeze(axis + 1).shape();
  repeated[axis + 1] = block;
  return x.unsqueeze(axis + 1).broadcast(repeated).regroup(axis, 2, {x.size(axis) * block}).slice(axis, 0, size);
}

void add_quantization(Registry& registry) {
  for (const std::string domain : {"", "com.microsoft."}) {
    registry.add(domain + "QuantizeLinear", quantize_linear);
    registry.add(domain + "DequantizeLinear", dequantize_linear);
  }
  registry.add("DynamicQuantizeLinear", dynamic_quantize_linear);
  registry.add("QLinearMatMul", qlinear_matmul);
  registry.add("QLinearConv", qlinear_conv);
  registry.add("MatMulInteger",
               [](Lowering& c) { c.set(integer_product(unscaled_input(c, 0, 2), unscaled_input(c, 1, 3))); });
  registry.add("ConvInteger",
               [](Lowering& c) { c.set(integer_convolution(c, unscaled_input(c, 0, 2), unscaled_input(c, 1, 3))); });
}

}  // namespace glowplug::importer
