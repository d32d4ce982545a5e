// Operators on 8-bit activations.
#include "onnx/ops/families.h"
#include "onnx/ops/quantization.h"

namespace glowplug::importer {
namespace {

// With the scale in input `scale`, and the zero point in the next.
void set_quantized(Lowering& c, const Expr& real, size_t scale, DType dtype) {
  c.set(requantize(c, real / c.input(scale).scalar(), scale + 1, dtype));
}

Expr real_input(const Lowering& c, size_t first) {
  return quantized_input(c, first, first + 1, first + 2).along(0).real();
}

void set_biased(Lowering& c, const Expr& y, size_t bias) {
  c.set(c.node.has_input(bias) ? y + c.input(bias).cast(y.dtype()) : y);
}

void global_average_pool(Lowering& c) {
  const Expr x = real_input(c, 0);
  const std::vector<int> axes = c.node.flag("channels_last") ? axis_range(1, x.rank() - 1) : axis_range(2, x.rank());
  set_quantized(c, x.reduce(Reduction::kMean, axes), 3, c.input(0).dtype());
}

void quantized_concat(Lowering& c) {
  std::vector<Expr> parts{real_input(c, 2)};
  for (size_t first = 5; first < c.node.inputs.size(); first += 3) parts.push_back(real_input(c, first));
  set_quantized(c, concat(parts, c.axis(parts[0])), 0, c.input(2).dtype());
}

void quantized_gemm(Lowering& c) {
  Quantized a = quantized_input(c, 0, 1, 2);
  Quantized b = quantized_input(c, 3, 4, 5);
  if (c.node.flag("transA")) a.values = a.values.transpose({1, 0});
  if (c.node.flag("transB")) b.values = b.values.transpose({1, 0});
  const Expr sums = c.node.has_input(6) ? integer_product(a, b) + c.input(6) : integer_product(a, b);
  const Expr y = sums.cast(DType::kFloat32) * (a.scale.scalar() * b.scale * c.node.get("alpha", 1.0));
  if (c.node.has_input(7)) return set_quantized(c, y, 7, a.values.dtype());
  c.set(y);
}

}  // namespace

void add_microsoft_quantized(Registry& registry) {
  const auto add_binary = [&](const char* name, ElementOp op) {
    registry.add(name, [op](Lowering& c) {
      set_quantized(c, apply(op, real_input(c, 0), real_input(c, 3)), 6, c.input(0).dtype());
    });
  };
  add_binary("com.microsoft.QLinearAdd", ElementOp::kAdd);
  add_binary("com.microsoft.QLinearMul", ElementOp::kMul);
  registry.add("com.microsoft.QLinearSigmoid",
               [](Lowering& c) { set_quantized(c, sigmoid(real_input(c, 0)), 3, c.input(0).dtype()); });
  registry.add("com.microsoft.QLinearGlobalAveragePool", global_average_pool);
  registry.add("com.microsoft.QLinearConcat", quantized_concat);
  registry.add("com.microsoft.QGemm", quantized_gemm);
  registry.add("com.microsoft.DynamicQuantizeMatMul", [](Lowering& c) {
    set_biased(c, real_product(quantize_dynamically(c.input(0)), quantized_input(c, 1, 2, 3)), 4);
  });
  registry.add("com.microsoft.MatMulIntegerToFloat", [](Lowering& c) {
    set_biased(c, real_product(quantized_input(c, 0, 2, 4), quantized_input(c, 1, 3, 5)).cast(c.input(2).dtype()), 6);
  });
}

}  // namespace glowplug::importer
