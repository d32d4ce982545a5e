// Arithmetic on shapes, done on the expressions of the sizes.
#include <algorithm>
#include <limits>

#include "ir/builder.h"
#include "ir/builder/constants.h"
#include "ir/interpreter/compute.h"

namespace glowplug::ir {
namespace {

using Elements = std::vector<Dim>;
using Limits = std::numeric_limits<int64_t>;

constexpr int64_t kMostElements = 64;
// Each comparison may cost a guard, so a longer one is taken for a mask and left to run.
constexpr int64_t kMostComparisons = 16;
constexpr int64_t kLargestExponent = 8;

bool fits(const Dim& value, DType type, Assumptions& assumptions) {
  if (type == DType::kInt64 || type == DType::kBool) return true;
  if (type == DType::kUint64) return !assumptions.less(value, 0);
  const int64_t limit = int64_t{1} << (bits_of(type) - (is_signed(type) ? 1 : 0));
  return !assumptions.less(value, is_signed(type) ? -limit : 0) && assumptions.less(value, limit);
}

Dim truth(bool holds) { return holds ? 1 : 0; }

std::optional<Dim> truncating_div(const Dim& a, const Dim& b, Assumptions& assumptions) {
  if (const auto quotient = a.exact_div(b)) return assumptions.equal(b, 0) ? Dim(0) : *quotient;
  Dim sign = 1;
  const auto magnitude = [&](const Dim& x) -> std::optional<Dim> {
    if (!assumptions.less(x, 0)) return x;
    sign = 0 - sign;
    return assumptions.equal(x, Limits::min()) ? std::nullopt : std::optional(0 - x);
  };
  const auto dividend = magnitude(a);
  const auto divisor = magnitude(b);
  return dividend && divisor ? std::optional(sign * floor_div(*dividend, *divisor)) : std::nullopt;
}

std::optional<Dim> remainder(const Dim& a, const Dim& b, bool truncates, Assumptions& assumptions) {
  if (assumptions.equal(b, 0) || a.exact_div(b)) return 0;
  const auto quotient = truncates ? truncating_div(a, b, assumptions) : floor_div(a, b);
  return quotient ? std::optional(a - *quotient * b) : std::nullopt;
}

std::optional<Dim> power(const Dim& base, const Dim& exponent) {
  if (!exponent.is_constant() || exponent.constant() < 0 || exponent.constant() > kLargestExponent) return {};
  return element_count(Shape(exponent.constant(), base));
}

Dim extreme(bool is_min, const Dim& a, const Dim& b, const Assumptions& assumptions) {
  if (assumptions.always_at_most(a, b)) return is_min ? a : b;
  if (assumptions.always_at_most(b, a)) return is_min ? b : a;
  return is_min ? min(a, b) : max(a, b);
}

std::optional<Dim> apply(ElementOp op, DType result, const Elements& x, Assumptions& assumptions) {
  using enum ElementOp;
  const bool is_logical = result == DType::kBool;
  switch (op) {
    case kCast: return is_logical ? truth(!assumptions.equal(x[0], 0)) : x[0];
    case kNeg: return 0 - x[0];
    case kAbs: return assumptions.less(x[0], 0) ? 0 - x[0] : x[0];
    case kSign: return min(extreme(false, x[0], -1, assumptions), 1);
    case kNot: return (is_logical ? 1 : -1) - x[0];
    case kAdd: return x[0] + x[1];
    case kSub: return x[0] - x[1];
    case kMul: return x[0] * x[1];
    case kDiv: return truncating_div(x[0], x[1], assumptions);
    case kRem:
    case kMod: return remainder(x[0], x[1], op == kRem, assumptions);
    case kPow: return power(x[0], x[1]);
    case kMin:
    case kMax: return extreme(op == kMin, x[0], x[1], assumptions);
    case kAnd: return is_logical ? std::optional(min(x[0], x[1])) : std::nullopt;
    case kOr: return is_logical ? std::optional(max(x[0], x[1])) : std::nullopt;
    case kXor: return is_logical ? std::optional(truth(!assumptions.equal(x[0], x[1]))) : std::nullopt;
    case kEqual: return truth(assumptions.equal(x[0], x[1]));
    case kLess: return truth(assumptions.less(x[0], x[1]));
    case kLessEqual: return truth(!assumptions.less(x[1], x[0]));
    case kSelect: return assumptions.equal(x[0], 0) ? x[2] : x[1];
    default: return {};
  }
}

// Comparing one size with many values, as in `range(8) < length`, would pin it.
bool would_pin_a_size(const Node& node, const std::vector<Elements>& operands) {
  const auto repeats_a_size = [](Value operand) { return operand->is<Broadcast>() && !operand->is_constant; };
  return node.dtype == DType::kBool &&
         (operands[0].size() > kMostComparisons || std::ranges::any_of(node.operands, repeats_a_size));
}

std::optional<Elements> fold_map(const Node& node, const std::vector<Elements>& operands, Assumptions& assumptions) {
  if (would_pin_a_size(node, operands)) return {};
  Elements results;
  for (size_t i = 0; i < operands[0].size(); ++i) {
    Elements arguments;
    for (const Elements& operand : operands) arguments.push_back(operand[i]);
    const auto result = apply(node.as<Map>()->op, node.dtype, arguments, assumptions);
    if (!result) return {};
    results.push_back(*result);
  }
  return results;
}

// Only a vector's worth of elements, reduced to one.
std::optional<Elements> fold_reduce(const Node& node, const Elements& values, Assumptions& assumptions) {
  if (element_count(node.shape) != 1 || values.empty()) return {};
  Dim total = values[0];
  for (const Dim& value : std::span(values).subspan(1)) {
    switch (const Reduction reduction = node.as<Reduce>()->reduction) {
      case Reduction::kSum: total = total + value; break;
      case Reduction::kProduct: total = total * value; break;
      case Reduction::kMin:
      case Reduction::kMax: total = extreme(reduction == Reduction::kMin, total, value, assumptions); break;
      default: return {};
    }
  }
  return values.size() > 1 || node.dtype == node.operands[0]->dtype ? std::optional(Elements{total}) : std::nullopt;
}

// How many leading operands a primitive only moves. The rest are indices.
size_t moved_operands(const Node& node) {
  if (const auto* slice = node.as<Slice>()) return is_static(slice->starts) ? 1 : 0;
  if (const auto* scatter = node.as<Scatter>()) return scatter->combine == Combine::kReplace ? 2 : 0;
  if (node.is<Concat>()) return node.operands.size();
  return node.is<Reshape, Transpose, Gather>() ? 1 : 0;
}

// The interpreter moves the elements' positions in a table.
std::optional<Elements> fold_movement(const Node& node, const std::vector<Elements>& operands) {
  const size_t moved = moved_operands(node);
  if (moved == 0) return {};
  Elements table;
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (i >= moved && !is_static(operands[i])) return {};
    auto number = tensors.emplace_back(DType::kInt64, evaluate(node.operands[i]->shape, {})).as<int64_t>().begin();
    for (const Dim& element : operands[i]) {
      *number++ = i < moved ? std::ssize(table) : element.constant();
      table.push_back(element);
    }
  }
  const Tensor positions =
      interpreter::compute({node.primitive, {}, DType::kInt64, node.shape, node.origins}, tensors, {});
  Elements results;
  for (const int64_t position : positions.as<int64_t>()) results.push_back(table[position]);
  return results;
}

}  // namespace

std::optional<Elements> fold_symbolic(const Node& node, Assumptions& assumptions) {
  if (node.is_constant || node.operands.empty() || is_float(node.dtype) || !is_static(node.shape) ||
      element_count(node.shape).constant() > kMostElements) {
    return {};
  }
  std::vector<Elements> operands;
  for (Value operand : node.operands) {
    auto elements = known_elements(operand);
    if (!elements) return {};
    operands.push_back(std::move(*elements));
  }
  if (!node.is<Map, Reduce>()) return fold_movement(node, operands);
  auto results = node.is<Map>() ? fold_map(node, operands, assumptions) : fold_reduce(node, operands[0], assumptions);
  const auto fits_type = [&](const Dim& result) { return fits(result, node.dtype, assumptions); };
  return results && std::ranges::all_of(*results, fits_type) ? results : std::nullopt;
}

}  // namespace glowplug::ir
