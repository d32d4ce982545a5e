#include "onnx/lowering.h"
#include "onnx/ops/families.h"

namespace glowplug::importer {
namespace {

void constant_of_shape(Lowering& c) {
  const Expr fill = c.node.has("value") ? c.attribute("value") : c.scalar(DType::kFloat32, 0);
  c.set(fill.scalar().broadcast(c.shape(0)));
}

Dim integer_range_size(Lowering& c) {
  const Dim delta = c.size(2);
  const Dim distance = c.size(1) - c.size(0);
  require(!c.assume.equal(delta, 0), "delta is 0");
  const Dim sign = c.assume.less(delta, 0) ? -1 : 1;
  return c.assume.less(distance * sign, 0) ? 0 : ceil_div(distance * sign, delta * sign);
}

Dim float_range_size(Lowering& c) {
  const auto number = [&](size_t index) { return c.input(index).scalar().widened(); };
  const Expr steps = (number(1) - number(0)).cast(DType::kFloat64) / number(2).cast(DType::kFloat64);
  const Expr size = where(equal(number(2), 0), -1, maximum(ceil(steps), 0));
  const Dim count = c.read("size", size.cast(DType::kInt64))[0];
  require(!c.assume.less(count, 0), "delta is 0");
  return count;
}

void range(Lowering& c) {
  const DType dtype = c.input(0).dtype();
  const Expr index = c.iota(is_float(dtype) ? float_range_size(c) : integer_range_size(c));
  const auto is_constant = [&](size_t input, double value) {
    const auto uniform = ir::uniform_constant(c.input(input).value());
    return uniform && uniform->float_at(0) == value;
  };
  Expr result = index.cast(c.input(0).widened().dtype());
  if (!is_constant(2, 1)) result = result * c.input(2).scalar().widened();
  if (!is_constant(0, 0)) result = result + c.input(0).scalar().widened();
  c.set(result.cast(dtype));
}

void eye_like(Lowering& c) {
  const Expr x = c.input(0, 2);
  const Expr is_one = equal(c.iota(x.size(1)) - c.iota(x.size(0)).unsqueeze(1), Dim(c.node.get<int64_t>("k")));
  c.set(is_one.cast(c.dtype("dtype", x.dtype())));
}

void one_hot(Lowering& c) {
  const Expr values = c.input(2, 1);
  c.expect_size("the number of values", values.size(0), 2);
  const Dim depth = c.read("depth", c.input(1).scalar().cast(DType::kInt64))[0];
  c.expect_not_negative("depth", depth);
  const int rank = c.input(0).rank() + 1;
  const int axis = normalize_axis(c.node.get<int64_t>("axis"), rank);
  const Expr index = c.input(0).cast(DType::kInt64).unsqueeze(axis);
  const Expr is_hot = equal(where(index < 0, index + depth, index), c.iota(depth).along(axis, rank));
  c.set(where(is_hot, values.at(0, 1), values.at(0, 0)));
}

}  // namespace

void add_generators(Registry& registry) {
  registry.add("ConstantOfShape", constant_of_shape);
  registry.add("Range", range);
  registry.add("EyeLike", eye_like);
  registry.add("OneHot", one_hot);
}

}  // namespace glowplug::importer
