#include <algorithm>

#include "onnx/lowering.h"
#include "onnx/ops/families.h"

namespace glowplug::importer {
namespace {

using Axes = std::vector<int>;
using Reducer = Expr (*)(const Expr& x, const Axes& axes);

Expr drop_axes(const Lowering& c, const Expr& reduced, const Axes& axes) {
  if (c.node.flag("keepdims")) return reduced;
  Shape shape;
  for (int axis = 0; axis < reduced.rank(); ++axis) {
    if (!std::ranges::contains(axes, axis)) shape.push_back(reduced.size(axis));
  }
  return reduced.reshape(std::move(shape));
}

void reduce(Lowering& c, Reducer formula) {
  const Expr x = c.input(0);
  Axes axes;
  for (const int64_t axis : c.pinned("axes", 1).value_or(Extents{})) axes.push_back(normalize_axis(axis, x.rank()));
  if (axes.empty() && !c.node.flag("noop_with_empty_axes")) axes = axis_range(0, x.rank());
  c.set(drop_axes(c, formula(x, axes).cast(x.dtype()), axes));
}

template <Reduction kReduction>
Expr plain(const Expr& x, const Axes& axes) {
  return x.reduce(kReduction, axes);
}

Expr as_float(const Expr& x) { return is_float(x.dtype()) ? x.widened() : x.cast(DType::kFloat64); }

Expr sum_of_squares(const Expr& x, const Axes& axes) {
  return (x.widened() * x.widened()).reduce(Reduction::kSum, axes);
}

Expr log_sum_exp(const Expr& input, const Axes& axes) {
  const Expr x = as_float(input);
  const Expr largest = x.reduce(Reduction::kMax, axes);
  const Expr shift = where(largest.map(ElementOp::kIsInf), 0, largest);
  return ln(exp(x - shift).reduce(Reduction::kSum, axes)) + shift;
}

void arg_reduce(Lowering& c, Reduction reduction) {
  const Expr x = c.input(0);
  const int axis = c.axis(x);
  require(!c.assume.equal(x.size(axis), 0), "axis {} is empty", axis);
  const Expr index = c.node.flag("select_last_index") ? (x.size(axis) - 1) - x.reverse(axis).reduce(reduction, {axis})
                                                      : x.reduce(reduction, {axis});
  c.set(drop_axes(c, index, {axis}));
}

void cumulate(Lowering& c, ir::Combine combine, double identity) {
  Expr x = c.input(0);
  const int axis = normalize_axis(c.assume.pin(c.size(1)), x.rank());
  if (c.node.flag("reverse")) x = x.reverse(axis);
  if (c.node.flag("exclusive")) x = x.pad(axis, 1, -1, x.like(identity));
  x = x.scan(combine, axis);
  c.set(c.node.flag("reverse") ? x.reverse(axis) : x);
}

// Before opset 13, these treat all the axes from `axis` on as one.
void along_rows(Lowering& c, Expr (*formula)(const Lowering& c, const Expr& x, int axis)) {
  const Expr x = c.input(0);
  const int axis = c.axis(x);
  if (c.node.opset >= 13) return c.set(formula(c, x, axis));
  const Expr rows = x.regroup(axis, x.rank() - axis, {element_count(part_of(x.shape(), axis, x.rank()))});
  c.set(formula(c, rows, axis).reshape(x.shape()));
}

Expr hardmax(const Lowering& c, const Expr& x, int axis) {
  return equal(x.reduce(Reduction::kArgMax, {axis}), c.iota(x.size(axis)).along(axis, x.rank())).cast(x.dtype());
}

}  // namespace

void add_reductions(Registry& registry) {
  const auto add = [&](const char* name, Reducer formula) {
    registry.add(name, [formula](Lowering& c) { reduce(c, formula); });
  };
  add("ReduceSum", plain<Reduction::kSum>);
  add("ReduceMean", plain<Reduction::kMean>);
  add("ReduceProd", plain<Reduction::kProduct>);
  add("ReduceMin", plain<Reduction::kMin>);
  add("ReduceMax", plain<Reduction::kMax>);
  add("ReduceSumSquare", sum_of_squares);
  add("ReduceLogSumExp", log_sum_exp);
  add("ReduceL1", [](const Expr& x, const Axes& axes) { return abs(x).reduce(Reduction::kSum, axes); });
  add("ReduceL2", [](const Expr& x, const Axes& axes) { return sqrt(sum_of_squares(as_float(x), axes)); });
  add("ReduceLogSum", [](const Expr& x, const Axes& axes) { return ln(as_float(x).reduce(Reduction::kSum, axes)); });

  registry.add("ArgMin", [](Lowering& c) { arg_reduce(c, Reduction::kArgMin); });
  registry.add("ArgMax", [](Lowering& c) { arg_reduce(c, Reduction::kArgMax); });
  registry.add("CumSum", [](Lowering& c) { cumulate(c, ir::Combine::kSum, 0); });
  registry.add("CumProd", [](Lowering& c) { cumulate(c, ir::Combine::kProduct, 1); });

  registry.add("Hardmax", [](Lowering& c) { along_rows(c, hardmax); });
  registry.add("Softmax", [](Lowering& c) {
    along_rows(c, [](const Lowering&, const Expr& x, int axis) { return x.softmax(axis); });
  });
  registry.add("LogSoftmax", [](Lowering& c) {
    along_rows(c, [](const Lowering&, const Expr& x, int axis) { return x.softmax(axis, /*log=*/true); });
  });
}

}  // namespace glowplug::importer
