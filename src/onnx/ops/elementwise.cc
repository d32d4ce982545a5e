#include "onnx/lowering.h"
#include "onnx/ops/families.h"

namespace glowplug::importer {
namespace {

using enum ElementOp;

// Before opset 7, the second operand could be aligned with any axis of the first.
Expr second_operand(const Lowering& c) {
  const Expr b = c.input(1);
  return c.node.flag("broadcast") && c.node.has("axis") ? b.along(c.axis(c.input(0)), c.input(0).rank()) : b;
}

Expr fold_inputs(const Lowering& c, ElementOp op, bool widen) {
  std::optional<Expr> result;
  for (const Expr& input : c.inputs()) {
    const Expr x = widen ? input.widened() : input;
    result = result ? apply(op, *result, x) : x;
  }
  return result.value_or(c.input(0));
}

void pow(Lowering& c) {
  const Expr base = c.input(0);
  const Expr exponent = second_operand(c);
  const auto uniform = ir::uniform_constant(exponent.value());
  if (uniform && (uniform->float_at(0) == 2 || uniform->float_at(0) == 3)) {
    const Expr x = base.broadcast(c.builder.common_shape(base.shape(), exponent.shape()));
    return c.set(uniform->float_at(0) == 2 ? x * x : x * x * x);
  }
  DType common = base.dtype();
  if (exponent.dtype() != common) {
    const bool both_integers = is_integer(base.dtype()) && is_integer(exponent.dtype());
    const bool fits_fp32 = is_float(common) && bits_of(common) <= 32 && exponent.dtype() != DType::kFloat64;
    common = both_integers ? DType::kInt64 : fits_fp32 ? DType::kFloat32 : DType::kFloat64;
  }
  c.set(power(base.cast(common), exponent.cast(common)).cast(base.dtype()));
}

void is_inf(Lowering& c) {
  const Expr x = c.input(0).widened();
  Expr result = x.map(kIsInf);
  if (!c.node.flag("detect_negative")) result = result & (x > 0);
  if (!c.node.flag("detect_positive")) result = result & (x < 0);
  c.set(result);
}

void clip(Lowering& c) {
  Expr x = c.input(0);
  if (c.node.has("min")) x = maximum(x, c.node.get<double>("min"));
  if (c.node.has("max")) x = minimum(x, c.node.get<double>("max"));
  if (const auto low = c.optional_input(1)) x = maximum(x, low->scalar());
  if (const auto high = c.optional_input(2)) x = minimum(x, high->scalar());
  c.set(x);
}

void add_unary(Registry& registry) {
  for (const auto& [name, op] : std::initializer_list<std::pair<const char*, ElementOp>>{
           {"Abs", kAbs},     {"Acos", kAcos},   {"Acosh", kAcosh}, {"Asin", kAsin},       {"Asinh", kAsinh},
           {"Atan", kAtan},   {"Atanh", kAtanh}, {"Ceil", kCeil},   {"Cos", kCos},         {"Cosh", kCosh},
           {"Exp", kExp},     {"Floor", kFloor}, {"Log", kLog},     {"Neg", kNeg},         {"Not", kNot},
           {"Round", kRound}, {"Sign", kSign},   {"Sin", kSin},     {"Sinh", kSinh},       {"Sqrt", kSqrt},
           {"Tan", kTan},     {"Tanh", kTanh},   {"IsNaN", kIsNan}, {"Sigmoid", kSigmoid}, {"BitwiseNot", kNot}}) {
    registry.add(name, [op = op](Lowering& c) { c.set(c.input(0).map(op)); });
  }
  registry.add("Erf", [](Lowering& c) {
    const Expr x = c.input(0);
    c.set((is_float(x.dtype()) ? x : x.cast(DType::kFloat64)).map(kErf).cast(x.dtype()));
  });
  registry.add("Reciprocal", [](Lowering& c) { c.set(1 / c.input(0)); });
  registry.add("IsInf", is_inf);
}

void add_binary(Registry& registry) {
  for (const auto& [name, op] : std::initializer_list<std::pair<const char*, ElementOp>>{{"Add", kAdd},
                                                                                         {"Sub", kSub},
                                                                                         {"Mul", kMul},
                                                                                         {"Div", kDiv},
                                                                                         {"And", kAnd},
                                                                                         {"Or", kOr},
                                                                                         {"Xor", kXor},
                                                                                         {"BitwiseAnd", kAnd},
                                                                                         {"BitwiseOr", kOr},
                                                                                         {"BitwiseXor", kXor},
                                                                                         {"Equal", kEqual},
                                                                                         {"Less", kLess},
                                                                                         {"LessOrEqual", kLessEqual}}) {
    registry.add(name, [op = op](Lowering& c) { c.set(apply(op, c.input(0), second_operand(c))); });
  }
  registry.add("Greater", [](Lowering& c) { c.set(c.input(0) > second_operand(c)); });
  registry.add("GreaterOrEqual", [](Lowering& c) { c.set(c.input(0) >= c.input(1)); });
  registry.add("Mod", [](Lowering& c) { c.set(apply(c.node.flag("fmod") ? kRem : kMod, c.input(0), c.input(1))); });
  registry.add("BitShift", [](Lowering& c) {
    const bool is_left = c.node.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
    c.set(apply(is_left ? kShiftLeft : kShiftRight, c.input(0), c.input(1)));
  });
  registry.add("Pow", pow);
}

}  // namespace

void add_elementwise(Registry& registry) {
  add_unary(registry);
  add_binary(registry);
  registry.add("Min", [](Lowering& c) { c.set(fold_inputs(c, kMin, false)); });
  registry.add("Max", [](Lowering& c) { c.set(fold_inputs(c, kMax, false)); });
  registry.add("Sum", [](Lowering& c) { c.set(fold_inputs(c, kAdd, false)); });
  registry.add("Mean", [](Lowering& c) {
    c.set((fold_inputs(c, kAdd, true) / static_cast<double>(c.node.inputs.size())).cast(c.input(0).dtype()));
  });
  registry.add("Where", [](Lowering& c) { c.set(where(c.input(0), c.input(1), c.input(2))); });
  registry.add("Clip", clip);
}

}  // namespace glowplug::importer
