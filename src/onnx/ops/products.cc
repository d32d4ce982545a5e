#include <cmath>

#include "onnx/lowering.h"
#include "onnx/ops/families.h"

namespace glowplug::importer {
namespace {

void gemm(Lowering& c) {
  const auto operand = [&](size_t index, std::string_view transposed) {
    return c.node.flag(transposed) ? c.input(index, 2).transpose({1, 0}) : c.input(index, 2);
  };
  const double alpha = c.node.get<double>("alpha");
  const double beta = c.node.get<double>("beta");
  const DType dtype = c.input(0).dtype();
  const bool has_fractions = alpha != std::trunc(alpha) || beta != std::trunc(beta);
  const DType scaling = is_integer(dtype) && has_fractions ? DType::kFloat64 : dtype;
  const auto scaled = [&](const Expr& x, double factor) {
    return factor == 1 ? x.cast(scaling) : (x.cast(scaling).widened() * factor).cast(scaling);
  };
  Expr y = scaled(matmul(operand(0, "transA"), operand(1, "transB")), alpha);
  if (c.node.has_input(2) && beta != 0) y = y + scaled(c.input(2), beta).broadcast(y.shape());
  c.set(y.cast(dtype));
}

}  // namespace

void add_products(Registry& registry) {
  registry.add("MatMul", [](Lowering& c) { c.set(matmul(c.input(0), c.input(1))); });
  registry.add("Gemm", gemm);
}

}  // namespace glowplug::importer
