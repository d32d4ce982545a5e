// d / sqrt(mean(d^2) + epsilon), where d is x - mean(x) in a layer norm and x itself in an RMS norm.
#include "passes/rewrites/match.h"
#include "passes/rewrites/rules.h"

namespace glowplug::passes {
namespace {

using ir::Value;
using enum ir::ElementOp;

// A statistic may lose its reduced axes and regain them.
Value without_reshape(Value value) { return value->is<ir::Reshape>() ? value->operands[0] : value; }

Value under_root(Value value) {
  value = without_reshape(value);
  return is_op(value, kSqrt) ? value->operands[0] : match_power(value, 0.5);
}

Value under_reciprocal_root(Value value) {
  value = without_reshape(value);
  if (is_op(value, kDiv) && number_of(value->operands[0]) == 1) return under_root(value->operands[1]);
  if (Value root = match_power(value, -1)) return under_root(root);
  return match_power(value, -0.5);
}

// The mean that `value` is, if `spread`, the operand that it ends up in, lines it up with the rows that it came from.
Value mean_behind(Value value, Value spread) {
  value = without_reshape(value);
  const auto* reduce = value->as<ir::Reduce>();
  const bool is_mean = reduce != nullptr && reduce->reduction == ir::Reduction::kMean;
  return is_mean && ir::without_broadcast(spread)->shape == value->shape ? value : nullptr;
}

bool is_square_of(Value value, Value base) {
  return match_power(value, 2) == base || (is_op(value, kMul) && value->operands == std::vector{base, base});
}

Value uncentred(Value deviation, const std::vector<int>& axes) {
  if (!is_op(deviation, kSub)) return nullptr;
  Value x = deviation->operands[0];
  Value mean = mean_behind(ir::without_broadcast(deviation->operands[1]), deviation->operands[1]);
  return mean != nullptr && mean->operands[0] == x && mean->as<ir::Reduce>()->axes == axes ? x : nullptr;
}

Value raise(Rewriter& rewriter, Value node, Value deviation, Value spread, Value radicand) {
  if (radicand == nullptr) return nullptr;
  const WithNumber sum = match_commuting(without_reshape(radicand), kAdd).value_or(WithNumber{radicand, 0});
  Value variance = mean_behind(sum.value, spread);
  if (variance == nullptr || sum.number < 0 || !is_square_of(variance->operands[0], deviation)) return nullptr;
  const std::vector<int>& axes = variance->as<ir::Reduce>()->axes;
  Value x = uncentred(deviation, axes);
  Value input = x != nullptr ? x : deviation;
  rewriter.absorb({node}, {input});
  return rewriter.builder().normalize(rewriter[input], {axes, sum.number, x != nullptr});
}

}  // namespace

Value raise_norm(Rewriter& rewriter, Value node) {
  if (!is_float(node->dtype)) return nullptr;
  if (is_op(node, kDiv)) {
    Value spread = node->operands[1];
    return raise(rewriter, node, node->operands[0], spread, under_root(ir::without_broadcast(spread)));
  }
  if (!is_op(node, kMul)) return nullptr;
  for (const auto& [deviation, spread] : both_orders(node)) {
    Value radicand = under_reciprocal_root(ir::without_broadcast(spread));
    if (Value norm = raise(rewriter, node, deviation, spread, radicand)) return norm;
  }
  return nullptr;
}

}  // namespace glowplug::passes
