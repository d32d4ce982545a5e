#include "onnx/ops/activations.h"

#include <algorithm>
#include <cctype>

#include "onnx/lowering.h"
#include "onnx/ops/families.h"

namespace glowplug::importer {
namespace {

using Formula = Expr (*)(const Expr& x, const Node& node);

double alpha(const Node& node) { return node.get<double>("alpha"); }

Expr expm1(const Expr& x) { return x.map(ElementOp::kExpm1); }

// log(1 + exp(x)), in a form that cannot overflow.
Expr softplus(const Expr& x) { return maximum(x, 0) + exp(-abs(x)).map(ElementOp::kLog1p); }

Expr hard_sigmoid(const Expr& x, double alpha, double beta) { return clamp(x * alpha + beta, 0, 1); }

Expr leaky_relu(const Expr& x, double alpha) { return where(x < 0, x * alpha, x); }
Expr thresholded_relu(const Expr& x, double alpha) { return where(x > alpha, x, 0); }
Expr elu(const Expr& x, double alpha) { return where(x < 0, alpha * expm1(x), x); }
Expr softsign(const Expr& x) { return x / (abs(x) + 1); }

double take_front(std::span<const double>& values, double fallback) {
  if (values.empty()) return fallback;
  const double front = values.front();
  values = values.subspan(1);
  return front;
}

void prelu(Lowering& c) {
  const Expr x = c.input(0);
  Expr slope = c.input(1);
  const bool is_per_channel = c.node.opset < 7 && slope.rank() == 1 && x.rank() > 1;
  if (is_per_channel) slope = slope.along(1, x.rank());
  c.set(where(x < 0, x * slope, x));
}

void shrink(Lowering& c) {
  const DType dtype = c.input(0).dtype();
  const Expr x = is_float(dtype) ? c.input(0).widened() : c.input(0).cast(DType::kFloat64);
  const double bias = c.node.get<double>("bias");
  const double limit = c.node.get<double>("lambd");
  c.set(where(x < -limit, x + bias, where(x > limit, x - bias, 0)).cast(dtype));
}

}  // namespace

Expr activate(std::string_view name, const Expr& x, std::span<const double>& alphas, std::span<const double>& betas) {
  const auto is = [&](std::string_view known) {
    return std::ranges::equal(name, known, [](unsigned char a, unsigned char b) { return std::tolower(a) == b; });
  };
  if (is("relu")) return maximum(x, 0);
  if (is("tanh")) return tanh(x);
  if (is("sigmoid")) return sigmoid(x);
  if (is("softsign")) return softsign(x);
  if (is("softplus")) return softplus(x);
  if (is("leakyrelu")) return leaky_relu(x, take_front(alphas, 0.01));
  if (is("thresholdedrelu")) return thresholded_relu(x, take_front(alphas, 1));
  if (is("elu")) return elu(x, take_front(alphas, 1));
  const double alpha = take_front(alphas, is("hardsigmoid") ? 0.2 : 1);
  if (is("hardsigmoid")) return hard_sigmoid(x, alpha, take_front(betas, 0.5));
  if (is("affine")) return x * alpha + take_front(betas, 0);
  if (is("scaledtanh")) return alpha * tanh(x * take_front(betas, 1));
  if (is("clip")) return clamp(x, alpha, take_front(betas, 1));
  fail(ErrorKind::kInvalidModel, "the activation '{}' is unknown", name);
}

void add_activations(Registry& registry) {
  // Narrow floats go through the formula in fp32, and are rounded once.
  const auto add = [&](const char* name, Formula formula) {
    registry.add(name,
                 [formula](Lowering& c) { c.set(formula(c.input(0).widened(), c.node).cast(c.input(0).dtype())); });
  };
  add("LeakyRelu", [](const Expr& x, const Node& n) { return leaky_relu(x, alpha(n)); });
  add("ThresholdedRelu", [](const Expr& x, const Node& n) { return thresholded_relu(x, alpha(n)); });
  add("Elu", [](const Expr& x, const Node& n) { return elu(x, alpha(n)); });
  add("Celu", [](const Expr& x, const Node& n) { return where(x < 0, alpha(n) * expm1(x / alpha(n)), x); });
  add("Selu",
      [](const Expr& x, const Node& n) { return n.get<double>("gamma") * where(x > 0, x, alpha(n) * expm1(x)); });
  add("HardSigmoid", [](const Expr& x, const Node& n) { return hard_sigmoid(x, alpha(n), n.get<double>("beta")); });
  add("HardSwish", [](const Expr& x, const Node&) { return x * hard_sigmoid(x, 1.0 / 6, 0.5); });
  add("Swish", [](const Expr& x, const Node& n) { return x * sigmoid(alpha(n) == 1 ? x : x * alpha(n)); });
  add("Softplus", [](const Expr& x, const Node&) { return softplus(x); });
  add("Softsign", [](const Expr& x, const Node&) { return softsign(x); });
  add("Mish", [](const Expr& x, const Node&) { return x * tanh(softplus(x)); });

  registry.add("Relu", [](Lowering& c) { c.set(maximum(c.input(0), 0)); });
  registry.add("Gelu", [](Lowering& c) {
    const bool is_exact = c.node.choice("approximate", {"none", "tanh"}) == "none";
    c.set(c.input(0).map(is_exact ? ElementOp::kGelu : ElementOp::kGeluTanh));
  });
  registry.add("PRelu", prelu);
  registry.add("Shrink", shrink);

  const auto biased = [](const Lowering& c) { return c.node.has_input(1) ? c.input(0) + c.input(1) : c.input(0); };
  for (const char* name : {"com.microsoft.Gelu", "com.microsoft.BiasGelu"}) {
    registry.add(name, [=](Lowering& c) { c.set(biased(c).map(ElementOp::kGelu)); });
  }
  registry.add("com.microsoft.FastGelu", [=](Lowering& c) { c.set(biased(c).map(ElementOp::kGeluTanh)); });
  add("com.microsoft.QuickGelu", [](const Expr& x, const Node& n) { return x * sigmoid(x * n.get("alpha", 1.702)); });
}

}  // namespace glowplug::importer
