#include "onnx/ops/compaction.h"
#include "onnx/ops/families.h"

namespace glowplug::importer {
namespace {

void top_k(Lowering& c) {
  const Expr x = c.input(0);
  const int axis = c.axis(x);
  const Dim count = c.node.has("k") ? c.node.get<int64_t>("k") : c.size(1);
  require(!c.assume.less(count, 0) && !c.assume.less(x.size(axis), count), "k is {}, expected 0 to {}",
          c.assume.example(count), c.assume.example(x.size(axis)));
  const Expr positions = x.sorted_positions(axis, count, c.node.get<int64_t>("largest", 1) != 0);
  c.set(0, x.take_along(axis, positions));
  c.set(1, positions);
}

// Puts values that are in sorted order back in the order from before the sort.
Expr unpermuted(const Expr& values, const Expr& order) {
  return values.like(0).broadcast(order.shape()).put_along(0, order, values);
}

void unique(Lowering& c) {
  const Expr x = c.node.has("axis") ? c.input(0) : c.input(0).flatten();
  const int axis = c.node.has("axis") ? c.axis(x) : 0;
  const Dim& length = x.size(axis);
  const Expr slices = x.move_axis(axis, 0);
  const Expr keys = slices.reshape({length, element_count(part_of(slices.shape(), 1, x.rank()))});
  const Expr order = c.keep("order", c.wrap(c.builder.sort(keys.unsqueeze(0).value(), {false}, length)).flatten());
  const Expr position = c.iota(length);
  const Expr same = equal(keys.take(0, order), keys.take(0, order.take(0, maximum(position - 1, 0))));
  const Expr is_first = c.keep("is first", equal(position, 0) | !same.reduce(Reduction::kMin, {1}).flatten());

  const Expr starts = true_positions(c, is_first);
  const Dim& count = starts.size(0);
  Expr firsts = order.take(0, starts);
  Expr counts = concat({starts, c.integers({length})}, 0).slice(0, 1, count) - starts;
  Expr groups = is_first.cast(DType::kInt64).scan(ir::Combine::kSum, 0) - 1;
  if (!c.node.flag("sorted")) {
    const Expr appearance = firsts.sorted_positions(0, count, /*descending=*/false);
    firsts = firsts.take(0, appearance);
    counts = counts.take(0, appearance);
    groups = unpermuted(c.iota(count), appearance).take(0, groups);
  }
  c.set(0, x.take(axis, firsts));
  c.set(1, firsts);
  c.set(2, unpermuted(groups, order));
  c.set(3, counts);
}

}  // namespace

void add_sorting(Registry& registry) {
  registry.add("TopK", top_k);
  registry.add("Unique", unique);
}

}  // namespace glowplug::importer
