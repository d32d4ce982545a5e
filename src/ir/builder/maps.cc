#include <algorithm>

#include "core/error.h"
#include "ir/builder.h"
#include "ir/builder/checks.h"

namespace glowplug::ir {
namespace {

std::optional<bool> uniform_truth(Value condition) {
  const auto elements = known_elements(without_broadcast(condition));
  if (!elements || elements->empty() || !elements->front().is_constant()) return {};
  if (std::ranges::count(*elements, elements->front()) != std::ssize(*elements)) return {};
  return elements->front() != 0;
}

}  // namespace

Value Builder::elementwise(ElementOp op, std::vector<Value> operands, DType dtype) {
  Shape shape;
  for (Value operand : operands) shape = common_shape(shape, operand->shape);
  if (op == ElementOp::kSelect) {
    if (const auto holds = uniform_truth(operands[0])) return broadcast(operands[*holds ? 1 : 2], shape);
  }
  // Along an axis where every operand repeats, one element is enough.
  Shape computed(shape.size(), 1);
  for (Value& operand : operands) {
    operand = without_broadcast(broadcast(operand, shape));
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (operand->shape[axis] != 1) computed[axis] = shape[axis];
    }
  }
  for (Value& operand : operands) operand = broadcast(operand, computed);
  return broadcast(add(Map{op}, std::move(operands), dtype, std::move(computed)), shape);
}

Value Builder::map(ElementOp op, std::vector<Value> operands) {
  if (op == ElementOp::kCast) fail(ErrorKind::kInternal, "a cast needs its result's type");
  if (operands.size() != arity_of(op)) {
    fail(ErrorKind::kInternal, "{} expected {} operands, got {}", name_of(op), arity_of(op), operands.size());
  }
  if (op == ElementOp::kSelect && operands[0]->dtype != DType::kBool) {
    fail(ErrorKind::kInvalidModel, "expected a bool condition, got {}", name_of(operands[0]->dtype));
  }
  check_same_type(name_of(op), operands[op == ElementOp::kSelect ? 1 : 0], operands.back());
  const DType dtype = operands.back()->dtype;
  check_type(name_of(op), dtype, applies_to(op, dtype));
  return elementwise(op, std::move(operands), is_predicate(op) ? DType::kBool : dtype);
}

Value Builder::cast(Value x, DType dtype) {
  if (x->dtype == dtype) return x;
  if (x->dtype == DType::kString || dtype == DType::kString) return add(CastText{}, {x}, dtype, x->shape);
  return elementwise(ElementOp::kCast, {x}, dtype);
}

}  // namespace glowplug::ir
