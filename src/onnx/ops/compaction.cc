#include "onnx/ops/compaction.h"

#include "onnx/ops/families.h"

namespace glowplug::importer {
namespace {

void non_zero(Lowering& c) {
  const Expr x = c.input(0);
  const Expr positions = true_positions(c, x.cast(DType::kBool).flatten()).unsqueeze(0);
  if (x.rank() <= 1) return c.set(positions);
  const Expr strides = c.integers(row_major_strides(x.shape())).unsqueeze(1);
  c.set(positions / strides % c.integers(x.shape()).unsqueeze(1));
}

void compress(Lowering& c) {
  const Expr x = c.node.has("axis") ? c.input(0) : c.input(0).flatten();
  const int axis = c.node.has("axis") ? c.axis(x) : 0;
  const Expr condition = c.input(1, 1);
  const bool is_longer = c.assume.less(x.size(axis), condition.size(0));
  c.set(x.take(axis, true_positions(c, is_longer ? condition.slice(0, 0, x.size(axis)) : condition)));
}

}  // namespace

Expr true_positions(Lowering& c, const Expr& mask) {
  const Dim& capacity = mask.size(0);
  const Expr flags = mask.cast(DType::kInt64);
  const Expr seen = flags.scan(ir::Combine::kSum, 0);
  const Expr position = c.iota(capacity);
  // The others fill the buffer from its end, so that no two write to one place.
  const Expr target = where(mask, seen - 1, (capacity - 1) - position + seen);
  const Expr packed = c.keep("packed", c.integer(0).broadcast({capacity}).put_along(0, target, position));
  return packed.slice(0, 0, c.read("count", flags.sum(0))[0]);
}

void add_compaction(Registry& registry) {
  registry.add("NonZero", non_zero);
  registry.add("Compress", compress);
}

}  // namespace glowplug::importer
