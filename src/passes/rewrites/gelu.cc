// x/2 * (1 + erf(x / sqrt(2))) and x/2 * (1 + tanh(sqrt(2/pi) * (x + 0.044715 x^3))), however they are grouped.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "passes/rewrites/match.h"
#include "passes/rewrites/rules.h"

namespace glowplug::passes {
namespace {

using ir::Value;
using enum ir::ElementOp;
using Cubic = std::array<double, 4>;  // coefficients, from the constant up

constexpr int kDeepestPolynomial = 6;
constexpr int kDeepestProduct = 3;

std::optional<Cubic> multiply(const Cubic& a, const Cubic& b) {
  Cubic product{};
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size(); ++j) {
      if (a[i] == 0 || b[j] == 0) continue;
      if (i + j >= product.size()) return {};
      product[i + j] += a[i] * b[j];
    }
  }
  return product;
}

std::optional<Cubic> polynomial(Value value, Value x, int depth = kDeepestPolynomial) {
  if (value == x) return Cubic{0, 1, 0, 0};
  if (match_power(value, 2) == x) return Cubic{0, 0, 1, 0};
  if (match_power(value, 3) == x) return Cubic{0, 0, 0, 1};
  if (const auto number = number_of(value)) return Cubic{*number, 0, 0, 0};
  const auto scaled = match_scaled(value);
  if (depth == 0 || !(scaled || is_op(value, kAdd) || is_op(value, kMul))) return {};
  auto a = polynomial(scaled ? scaled->value : value->operands[0], x, depth - 1);
  const auto b = scaled ? Cubic{scaled->number, 0, 0, 0} : polynomial(value->operands[1], x, depth - 1);
  if (!a || !b) return {};
  if (!is_op(value, kAdd)) return multiply(*a, *b);
  std::ranges::transform(*a, *b, a->begin(), std::plus());
  return a;
}

// Equal but for the rounding of two constants to `type`.
bool agree(const Cubic& found, const Cubic& expected, DType type) {
  const double tolerance = type == DType::kFloat64   ? 0x1p-51
                           : type == DType::kFloat32 ? 0x1p-22
                           : type == DType::kFloat16 ? 0x1p-10
                                                     : 0x1p-7;
  return std::ranges::equal(found, expected, [&](double a, double b) { return std::abs(a - b) <= tolerance * b; });
}

struct Factors {
  double coefficient = 1;
  std::vector<Value> values;
};

// Stops at values with other users, and so at x, which may itself be a product.
void collect_factors(const Rewriter& rewriter, Value value, Factors& factors, int depth = 0) {
  const bool is_inner = depth == 0 || (depth < kDeepestProduct && rewriter.uses(value) == 1);
  if (const auto scaled = is_inner ? match_scaled(value) : std::nullopt) {
    factors.coefficient *= scaled->number;
    collect_factors(rewriter, scaled->value, factors, depth + 1);
  } else if (is_inner && is_op(value, kMul)) {
    for (Value operand : value->operands) collect_factors(rewriter, operand, factors, depth + 1);
  } else {
    factors.values.push_back(value);
  }
}

std::optional<ir::ElementOp> gelu_with_gate(Value x, Value gate) {
  const auto sum = match_commuting(gate, kAdd);
  if (!sum || sum->number != 1) return {};
  const bool is_exact = is_op(sum->value, kErf);
  if (!is_exact && !is_op(sum->value, kTanh)) return {};
  const double slope = std::sqrt(2 / std::numbers::pi);
  const Cubic expected = is_exact ? Cubic{0, 1 / std::numbers::sqrt2, 0, 0} : Cubic{0, slope, 0, slope * 0.044715};
  const auto found = polynomial(sum->value->operands[0], x);
  if (!found || !agree(*found, expected, x->dtype)) return {};
  return is_exact ? kGelu : kGeluTanh;
}

}  // namespace

Value raise_gelu(Rewriter& rewriter, Value node) {
  if (!(is_op(node, kMul) || is_op(node, kDiv)) || bits_of(node->dtype) < 16) return nullptr;
  Factors factors;
  collect_factors(rewriter, node, factors);
  if (factors.coefficient != 0.5 || factors.values.size() != 2) return nullptr;
  for (const int which : {0, 1}) {
    Value x = factors.values[which];
    if (const auto op = gelu_with_gate(x, factors.values[1 - which])) {
      rewriter.absorb({node}, {x});
      return rewriter.builder().map(*op, {rewriter[x]});
    }
  }
  return nullptr;
}

}  // namespace glowplug::passes
