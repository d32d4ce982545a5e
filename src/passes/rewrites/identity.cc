// Operations that change nothing, and comparisons of a range that always come out the same.
#include <cmath>

#include "ir/progression.h"
#include "passes/rewrites/match.h"
#include "passes/rewrites/rules.h"

namespace glowplug::passes {
namespace {

using ir::Value;
using enum ir::ElementOp;

// Whether `x op operand` is x. Adding a positive zero is not neutral, as it turns -0 into +0.
bool is_neutral(ir::ElementOp op, Value operand) {
  const auto number = number_of(operand);
  if (!number) return false;
  switch (op) {
    case kMul:
    case kDiv:
    case kPow: return *number == 1;
    case kAdd: return *number == 0 && (std::signbit(*number) || !is_float(operand->dtype));
    case kSub: return *number == 0 && !std::signbit(*number);
    case kAnd: return *number == 1 && operand->dtype == DType::kBool;
    case kOr:
    case kXor: return *number == 0;
    default: return false;
  }
}

// Exporters build masks with `range >= 0`, which would make them vary along one more axis.
bool always_holds(ir::ElementOp op, Value left, Value right, const Assumptions& assumptions) {
  if (op != kLessEqual) return false;
  const auto low = ir::progression_of(left);
  const auto high = low && low->axis == ir::kNoAxis ? ir::progression_of(right) : std::nullopt;
  return high && high->step > 0 && assumptions.always_at_most(low->start, high->start);
}

}  // namespace

Value drop_identity(Rewriter& rewriter, Value node) {
  if (!node->is<ir::Map>() || node->operands.size() != 2) return nullptr;
  const ir::ElementOp op = node->as<ir::Map>()->op;
  Value left = rewriter[node->operands[0]];
  Value right = rewriter[node->operands[1]];
  ir::Builder& builder = rewriter.builder();
  if (always_holds(op, left, right, builder.assumptions())) {
    return builder.broadcast(builder.scalar(DType::kBool, 1), node->shape);
  }
  if (is_neutral(op, right)) return left;
  const bool commutes = op != kDiv && op != kPow && op != kSub;
  return commutes && is_neutral(op, left) ? right : nullptr;
}

}  // namespace glowplug::passes
