#include "onnx/ops/ml/scores.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numbers>

namespace glowplug::importer {
namespace {

// Through Winitzki's approximation of the inverse error function, as ONNX's reference has it. Near a probability of
// one half its terms cancel, so it needs fp64.
Expr probit(const Expr& probability) {
  constexpr double kShape = 0.147;
  const Expr x = probability * 2 - 1;
  const Expr logarithm = ln((1 - x) * (1 + x));
  const Expr middle = logarithm / 2 + 2 / (std::numbers::pi * kShape);
  return x.map(ElementOp::kSign) * sqrt(sqrt(middle * middle - logarithm / kShape) - middle) * std::numbers::sqrt2;
}

}  // namespace

Expr samples(const Lowering& c) { return c.input(0).rank() == 1 ? c.input(0).unsqueeze(0) : c.input(0, 2); }

std::string_view any_of(const Node& node, std::initializer_list<std::string_view> names) {
  const auto* found = std::ranges::find_if(names, [&](std::string_view name) {
    return node.has(name) && (std::holds_alternative<Tensor>(node.attributes.find(name)->second) ||
                              tensor_attribute(node, name).size() > 0);
  });
  if (found == names.end()) fail(ErrorKind::kInvalidModel, "it has none of the attributes {}", fmt::join(names, ", "));
  return *found;
}

Expr class_labels(const Lowering& c) {
  return c.attribute(any_of(c.node, {"classlabels_strings", "classlabels_ints", "classlabels_int64s"}));
}

Expr transformed(const Lowering& c, const Expr& scores) {
  const std::initializer_list<std::string_view> names{"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"};
  const bool is_numbered = c.node.origin->op_type == "TreeEnsemble";
  const int64_t number = is_numbered ? c.node.get<int64_t>("post_transform") : 0;
  require(number >= 0 && number < names.size(), "post_transform is {}, expected 0 to 4", number);
  const std::string_view name = is_numbered ? names.begin()[number] : c.node.choice("post_transform", names);
  if (name == "SOFTMAX") return scores.softmax(1);
  if (name == "LOGISTIC") return sigmoid(scores);
  if (name == "PROBIT") return probit(scores.cast(DType::kFloat64)).cast(scores.dtype());
  if (name == "NONE") return scores;
  const Expr weights = where(abs(scores) > 1e-7, exp(scores - scores.reduce(Reduction::kMax, {1})), 0);
  return weights / weights.sum(1);
}

void set_classes(Lowering& c, const Expr& merits, const Expr& scores) {
  const Expr labels = class_labels(c);
  c.expect_size("the number of labels", labels.size(0), merits.size(1));
  c.set(0, labels.take(0, merits.reduce(Reduction::kArgMax, {1}).flatten()));
  c.set(1, transformed(c, scores).cast(DType::kFloat32));
}

}  // namespace glowplug::importer
