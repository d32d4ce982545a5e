// Linear models and support vector machines.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "onnx/expansion.h"
#include "onnx/host_call.h"
#include "onnx/ops/families.h"
#include "onnx/ops/ml/scores.h"

namespace glowplug::importer {
namespace {

Expr features(const Lowering& c) { return samples(c).cast(DType::kFloat32); }

// An attribute that holds rows of one weight for each feature.
Expr rows_of(const Lowering& c, std::string_view name) {
  const Expr weights = c.attribute(name);
  const int64_t width = c.assume.pin(features(c).size(1));
  return weights.reshape({floor_div(weights.size(0), width), width});
}

Expr linear(const Lowering& c, std::string_view intercepts) {
  const Expr product = matmul(features(c), rows_of(c, "coefficients").transpose({1, 0}));
  return c.node.get(intercepts, std::vector<double>{}).empty() ? product : product + c.attribute(intercepts);
}

void classify_linearly(Lowering& c, std::string_view intercepts) {
  const Expr given = linear(c, intercepts);
  const Expr scores = given.size(1) == 1 ? for_both_classes(given) : given;
  set_classes(c, scores, scores);
}

// [samples, support vectors]
Expr kernel_values(const Lowering& c) {
  const std::string_view kind = c.node.choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"});
  std::vector<double> parameters = c.node.get("kernel_params", std::vector<double>{});
  parameters.resize(3);  // gamma, coef0 and degree
  const Expr vectors = rows_of(c, "support_vectors");
  if (kind == "RBF") {
    const Expr difference = features(c).unsqueeze(1) - vectors;
    return exp((difference * difference).sum(2).squeeze(2) * -parameters[0]);
  }
  const Expr product = matmul(features(c), vectors.transpose({1, 0}));
  const Expr scaled = product * parameters[0] + parameters[1];
  return kind == "LINEAR" ? product : kind == "POLY" ? power(scaled, parameters[2]) : tanh(scaled);
}

void svm_regressor(Lowering& c) {
  const Expr y = c.node.flag("n_supports")
                     ? matmul(kernel_values(c), c.attribute("coefficients").unsqueeze(1)) + c.attribute("rho")
                     : linear(c, "rho");
  c.set(c.node.flag("one_class") ? where(y > 0, y.like(1), -1) : y);
}

// There is one machine for each pair of classes. Its score is positive if it prefers the first.
std::vector<std::pair<int64_t, int64_t>> pairs_of(int64_t classes) {
  std::vector<std::pair<int64_t, int64_t>> pairs;
  for (int64_t first = 0; first < classes; ++first) {
    for (int64_t second = first + 1; second < classes; ++second) pairs.emplace_back(first, second);
  }
  return pairs;
}

Extents vectors_per_class(const Node& node) { return node.get("vectors_per_class", Extents{}); }

// [support vectors, pairs]. A vector has a coefficient against each class but its own.
Tensor pair_coefficients(const Node& node) {
  const Extents counts = vectors_per_class(node);
  const auto& given = node.get<std::vector<double>>("coefficients");
  const int64_t vectors = std::reduce(counts.begin(), counts.end());
  require(std::ranges::min(counts) >= 0 && given.size() == (counts.size() - 1) * vectors,
          "coefficients does not suit vectors_per_class");
  const auto pairs = pairs_of(std::ssize(counts));
  const Tensor matrix(DType::kFloat32, {vectors, std::ssize(pairs)});
  int64_t vector = 0;
  for (int64_t own = 0; own < std::ssize(counts); ++own) {
    for (int64_t member = 0; member < counts[own]; ++member, ++vector) {
      for (int64_t pair = 0; pair < std::ssize(pairs); ++pair) {
        const auto [first, second] = pairs[pair];
        const double weight = own == first    ? given[(second - 1) * vectors + vector]
                              : own == second ? given[first * vectors + vector]
                                              : 0;
        matrix.set_float(vector * std::ssize(pairs) + pair, weight);
      }
    }
  }
  return matrix;
}

void pair_scores(Lowering& c) {
  c.set(matmul(kernel_values(c), c.constant(pair_coefficients(c.node))) + c.attribute("rho"));
}

// Wu, Lin and Weng's second method, which stops when libsvm's does. beats[i][j] is the chance of i against j.
std::vector<double> couple(const std::vector<std::vector<double>>& beats) {
  const size_t count = beats.size();
  std::vector<double> p(count, 1.0 / static_cast<double>(count));
  const auto curvature = [&](size_t i) {
    return std::transform_reduce(beats.begin(), beats.end(), 0.0, std::plus(),
                                 [&](const auto& row) { return row[i] * row[i]; });
  };
  // How far each class is from balance: (Q p)[i] - p' Q p.
  const auto imbalances = [&] {
    std::vector<double> pull(count);
    for (size_t i = 0; i < count; ++i) {
      for (size_t j = 0; j < count; ++j) pull[i] += beats[j][i] * (beats[j][i] * p[i] - beats[i][j] * p[j]);
    }
    const double mean = std::transform_reduce(p.begin(), p.end(), pull.begin(), 0.0);
    for (double& each : pull) each -= mean;
    return pull;
  };
  const auto is_small = [&](double imbalance) { return std::abs(imbalance) < 0.005 / static_cast<double>(count); };
  for (size_t sweep = 0; sweep < std::max<size_t>(100, count) && !std::ranges::all_of(imbalances(), is_small);
       ++sweep) {
    for (size_t i = 0; i < count; ++i) {
      const double step = -imbalances()[i] / curvature(i);
      p[i] += step;
      for (double& each : p) each /= 1 + step;
    }
  }
  return p;
}

void class_probabilities(HostCall& call) {
  const Tensor scores = call.to_host(call.tensor(0));
  const int64_t classes = std::ssize(vectors_per_class(call.node));
  const auto pairs = pairs_of(classes);
  const auto& slopes = call.node.get<std::vector<double>>("prob_a");
  const auto& offsets = call.node.get<std::vector<double>>("prob_b");
  require(slopes.size() == pairs.size() && offsets.size() == pairs.size(), "prob_a and prob_b need {} values each",
          pairs.size());
  const Tensor result(DType::kFloat32, {scores.extents()[0], classes});
  std::vector beats(classes, std::vector<double>(classes));
  for (int64_t row = 0; row < scores.extents()[0]; ++row) {
    for (int64_t i = 0; i < std::ssize(pairs); ++i) {
      const auto [first, second] = pairs[i];
      const double chance = 1 / (1 + std::exp(scores.float_at(row * std::ssize(pairs) + i) * slopes[i] + offsets[i]));
      beats[first][second] = std::clamp(chance, 1e-7, 1 - 1e-7);
      beats[second][first] = 1 - beats[first][second];
    }
    std::ranges::copy(couple(beats), result.as<float>().begin() + row * classes);
  }
  call.outputs = {{result}};
}

void vote(Lowering& c) {
  const int64_t classes = std::ssize(vectors_per_class(c.node));
  Shape firsts;
  Shape seconds;
  for (const auto& [first, second] : pairs_of(classes)) {
    firsts.emplace_back(first);
    seconds.emplace_back(second);
  }
  const Expr scores = c.input(0);
  const Expr winners = where(scores > 0, c.integers(firsts), c.integers(seconds));
  const Expr votes = equal(winners.unsqueeze(1), c.iota(classes).unsqueeze(1)).cast(DType::kInt32).sum(2).squeeze(2);
  set_classes(c, votes, c.optional_input(1).value_or(classes == 2 ? for_both_classes(scores) : scores));
}

void svm_classifier(Expansion& e) {
  static const Operator kLinear{[](Lowering& c) { classify_linearly(c, "rho"); }};
  static const Operator kScores{pair_scores};
  static const Operator kProbabilities{.run = class_probabilities};
  static const Operator kVote{vote};
  if (vectors_per_class(e.node).empty()) return e.add(kLinear, e.node.inputs, e.node.outputs);
  ValueIds scores = e.new_values(1);
  e.add(kScores, e.node.inputs, scores);
  if (!e.node.get("prob_a", std::vector<double>{}).empty()) {
    scores.push_back(e.new_values(1)[0]);
    e.add(kProbabilities, {scores[0]}, {scores[1]});
  }
  e.add(kVote, scores, e.node.outputs);
}

}  // namespace

void add_ml_linear(Registry& registry) {
  registry.add("ai.onnx.ml.LinearClassifier", [](Lowering& c) { classify_linearly(c, "intercepts"); });
  registry.add("ai.onnx.ml.LinearRegressor", [](Lowering& c) { c.set(transformed(c, linear(c, "intercepts"))); });
  registry.add("ai.onnx.ml.SVMRegressor", svm_regressor);
  registry.add_expanded("ai.onnx.ml.SVMClassifier", svm_classifier);
}

}  // namespace glowplug::importer
