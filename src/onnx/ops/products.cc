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

// Gaussian elimination with partial pivoting, one row and column at a time.
void determinant(Lowering& c) {
  const Expr x = c.input(0).widened();
  const Shape batch = part_of(x.shape(), 0, x.rank() - 2);
  c.expect_size("the number of columns", x.size(-1), x.size(-2));
  Expr rest = x.regroup(0, x.rank() - 2, {element_count(batch)});
  Expr product = x.like(1).broadcast({rest.size(0), 1, 1});
  for (int64_t size = c.assume.pin(x.size(-1)); size > 0; --size) {
    const Expr best = abs(rest.slice(2, 0, 1)).reduce(Reduction::kArgMax, {1});
    const Expr pivot_row = rest.take_along(1, best);
    const Expr pivot = pivot_row.slice(2, 0, 1);
    product = product * where(equal(best, 0), pivot, -pivot);
    const Expr others = where(equal(c.iota(size).along(1, 3), best), rest.slice(1, 0, 1), rest).slice(1, 1, size - 1);
    const Expr multiples = where(equal(pivot, 0), 0, others.slice(2, 0, 1) / pivot);
    rest = others.slice(2, 1, size - 1) - multiples * pivot_row.slice(2, 1, size - 1);
  }
  c.set(product.reshape(batch).cast(c.input(0).dtype()));
}

void fused_matmul(Lowering& c) {
  const auto operand = [&](size_t index, const std::string& letter) {
    Expr x = c.input(index);
    if (c.node.flag("transBatch" + letter)) x = x.move_axis(0, -2);
    return c.node.flag("trans" + letter) && x.rank() > 1 ? x.move_axis(-1, -2) : x;
  };
  c.set(matmul(operand(0, "A"), operand(1, "B")) * c.node.get("alpha", 1.0));
}

}  // namespace

void add_products(Registry& registry) {
  registry.add("MatMul", [](Lowering& c) { c.set(matmul(c.input(0), c.input(1))); });
  registry.add("Gemm", gemm);
  registry.add("Det", determinant);
  registry.add("com.microsoft.FusedMatMul", fused_matmul);
}

}  // namespace glowplug::importer
