#pragma once

#include <array>
#include <optional>
#include <utility>

#include "ir/builder.h"

// Small questions that rules ask of a graph.
namespace glowplug::passes {

inline bool is_op(ir::Value value, ir::ElementOp op) { return value->is<ir::Map>() && value->as<ir::Map>()->op == op; }

// The number that every element holds, if it is a known one.
inline std::optional<double> number_of(ir::Value value) {
  const auto tensor = value->dtype == DType::kString ? std::nullopt : ir::uniform_constant(value);
  return tensor ? std::optional(tensor->float_at(0)) : std::nullopt;
}

// The operands of a binary node, as they are and swapped.
inline std::array<std::pair<ir::Value, ir::Value>, 2> both_orders(ir::Value node) {
  return {{{node->operands[0], node->operands[1]}, {node->operands[1], node->operands[0]}}};
}

struct WithNumber {
  ir::Value value;
  double number;
};

// `value op number`, in either order.
inline std::optional<WithNumber> match_commuting(ir::Value node, ir::ElementOp op) {
  if (!is_op(node, op)) return {};
  for (const auto& [value, other] : both_orders(node)) {
    if (const auto number = number_of(other)) return WithNumber{value, *number};
  }
  return {};
}

// A float `value * number`, written as a product or a quotient.
inline std::optional<WithNumber> match_scaled(ir::Value node) {
  if (!is_float(node->dtype)) return {};
  if (!is_op(node, ir::ElementOp::kDiv)) return match_commuting(node, ir::ElementOp::kMul);
  const auto divisor = number_of(node->operands[1]);
  return divisor ? std::optional(WithNumber{node->operands[0], 1 / *divisor}) : std::nullopt;
}

// The base, if the node is its power with this exponent.
inline ir::Value match_power(ir::Value node, double exponent) {
  return is_op(node, ir::ElementOp::kPow) && number_of(node->operands[1]) == exponent ? node->operands[0] : nullptr;
}

}  // namespace glowplug::passes
