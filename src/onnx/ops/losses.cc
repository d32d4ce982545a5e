#include "onnx/lowering.h"
#include "onnx/ops/families.h"

namespace glowplug::importer {
namespace {

Expr negative_log_likelihood(const Lowering& c, const Expr& log_probabilities) {
  const Expr given = c.input(1, log_probabilities.rank() - 1).cast(DType::kInt64);
  const Expr counts =
      c.node.has("ignore_index") ? !equal(given, Dim(c.node.get<int64_t>("ignore_index"))) : equal(given, given);
  const Expr labels = where(counts, given, 0);
  const Expr class_weights = c.node.has_input(2) ? c.input(2, 1).widened().take(0, labels) : log_probabilities.like(1);
  const Expr weights = where(counts, class_weights, 0);
  const Expr losses = where(counts, -log_probabilities.take_along(1, labels.unsqueeze(1)).squeeze(1) * weights, 0);
  const std::string_view reduction = c.node.choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return losses;
  const Expr total = losses.flatten().sum(0).scalar();
  return reduction == "sum" ? total : total / weights.flatten().sum(0).scalar();
}

}  // namespace

void add_losses(Registry& registry) {
  registry.add("NegativeLogLikelihoodLoss",
               [](Lowering& c) { c.set(negative_log_likelihood(c, c.input(0).widened()).cast(c.input(0).dtype())); });
  registry.add("SoftmaxCrossEntropyLoss", [](Lowering& c) {
    const Expr log_probabilities = c.input(0).widened().softmax(1, /*log=*/true);
    c.set(negative_log_likelihood(c, log_probabilities).cast(c.input(0).dtype()));
    c.set(1, log_probabilities.cast(c.input(0).dtype()));
  });
}

}  // namespace glowplug::importer
