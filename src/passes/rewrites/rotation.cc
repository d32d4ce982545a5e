// Two slices of one tensor, joined in the other order, are read in one pass: rotary embeddings and rolls do this.
#include "passes/rewrites/match.h"
#include "passes/rewrites/rules.h"

namespace glowplug::passes {
namespace {

using ir::Value;

Value without_negation(Value value) { return is_op(value, ir::ElementOp::kNeg) ? value->operands[0] : value; }

// Whether `front` is the slice that follows `back` along the axis.
bool follows(const ir::Node& front, const ir::Node& back, int axis) {
  if (!front.is<ir::Slice>() || !back.is<ir::Slice>() || front.operands != back.operands) return false;
  ir::Slice next = *back.as<ir::Slice>();
  next.starts[axis] = next.starts[axis] + back.shape[axis];
  return next.steps[axis] == 1 && next.starts == front.as<ir::Slice>()->starts &&
         next.steps == front.as<ir::Slice>()->steps;
}

// As a view, whose runs stay contiguous.
Value swap_halves(ir::Builder& builder, Value x, const ir::Node& concat, int axis) {
  Shape halves = x->shape;
  halves[axis] = concat.operands[0]->shape[axis];
  halves.insert(halves.begin() + axis, 2);
  Value swapped = builder.slice_axis(builder.reshape(x, halves), axis, 1, 2, -1);
  if (is_op(concat.operands[0], ir::ElementOp::kNeg)) {
    Extents extents(halves.size(), 1);
    extents[axis] = 2;
    const Tensor signs(x->dtype, extents);
    for (int half = 0; half < 2; ++half) signs.set_float(half, 2 * half - 1);
    swapped = builder.map(ir::ElementOp::kMul, {swapped, builder.constant(signs)});
  }
  return builder.reshape(swapped, x->shape);
}

// Negative indices count from the end.
Value roll(ir::Builder& builder, Value x, const Dim& shift, int axis) {
  Shape along(x->rank(), 1);
  along[axis] = x->shape[axis];
  const Value indices =
      builder.map(ir::ElementOp::kSub, {builder.iota(along[axis]), builder.symbolic(DType::kInt64, {}, {shift})});
  ir::Gather how;
  for (int i = 0; i < x->rank(); ++i) how.coordinates.push_back({ir::Coordinate::Source::kAxis, i});
  how.coordinates[axis] = {ir::Coordinate::Source::kIndices, 0};
  return builder.gather(x, {builder.reshape(indices, along)}, how, x->shape);
}

}  // namespace

Value join_rotation(Rewriter& rewriter, Value node) {
  if (!node->is<ir::Concat>() || node->operands.size() != 2 || !is_float(node->dtype)) return nullptr;
  const int axis = node->as<ir::Concat>()->axis;
  const Value front = without_negation(node->operands[0]);
  const Value back = node->operands[1];
  if (!follows(*front, *back, axis)) return nullptr;
  const bool are_halves = front->shape[axis] == back->shape[axis];
  if (!are_halves && (front != node->operands[0] || axis == node->rank() - 1)) return nullptr;

  const Value source = back->operands[0];
  rewriter.absorb({node}, {source});
  ir::Builder& builder = rewriter.builder();
  const ir::Slice& how = *back->as<ir::Slice>();
  const Value x = builder.slice(rewriter[source], how.starts, how.steps, node->shape);
  return are_halves ? swap_halves(builder, x, *node, axis) : roll(builder, x, front->shape[axis], axis);
}

}  // namespace glowplug::passes
