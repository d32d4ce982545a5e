// Every sample goes down all the trees at once, one level at a time, by gathers.
#include <algorithm>
#include <cmath>
#include <limits>

#include "onnx/ops/families.h"
#include "onnx/ops/ml/forest.h"
#include "onnx/ops/ml/scores.h"

namespace glowplug::importer {
namespace {

Expr table(const Lowering& c, DType dtype, size_t size, const std::function<double(int64_t)>& entry) {
  const Tensor tensor(dtype, {static_cast<int64_t>(size)});
  for (int64_t i = 0; i < static_cast<int64_t>(size); ++i) tensor.set_float(i, entry(i));
  return c.constant(tensor);
}

DType working_type(const Lowering& c) {
  return c.input(0).dtype() == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
}

// The forks at their places in the tables: the roots, and then the two outcomes of each fork side by side.
struct Places {
  Extents forks;
  Extents if_failed;  // by fork; the place for a test that passes is the one before

  explicit Places(const Forest& forest) : forks(forest.roots), if_failed(forest.forks.size()) {
    for (int64_t fork = 0; fork < std::ssize(forest.forks); ++fork) {
      if (forest.is_leaf(fork)) continue;
      forks.insert(forks.end(), {forest.forks[fork].passed, forest.forks[fork].failed});
      if_failed[fork] = std::ssize(forks) - 1;
    }
  }
};

// The largest number that passes. Nothing passes a NaN.
template <class T>
double bound_of(const Forest::Fork& fork) {
  const auto threshold = static_cast<T>(fork.threshold);
  constexpr T kLowest = -std::numeric_limits<T>::infinity();
  if (!fork.is_strict) return threshold;
  return threshold == kLowest ? NAN : std::nextafter(threshold, kLowest);
}

// [samples, trees]
Expr places_reached(const Lowering& c, const Forest& forest, const Places& places) {
  Expr x = samples(c).cast(working_type(c));
  const bool negates = std::ranges::any_of(forest.forks, &Forest::Fork::negates);
  if (negates) x = stack({x, 0 - x}, 2).regroup(1, 2, {x.size(1) * 2});
  const auto by_place = [&](DType dtype, const auto& entry) {
    return table(c, dtype, places.forks.size(), [&](int64_t place) { return entry(place, places.forks[place]); });
  };
  const Expr features = by_place(DType::kInt32, [&](int64_t, int64_t fork) {
    const auto feature = static_cast<double>(forest.forks[fork].feature);
    return negates ? 2 * feature + (forest.forks[fork].negates ? 1 : 0) : feature;
  });
  const Expr bounds = by_place(x.dtype(), [&](int64_t, int64_t fork) {
    const auto bound = x.dtype() == DType::kFloat32 ? bound_of<float> : bound_of<double>;
    return forest.is_leaf(fork) ? NAN : bound(forest.forks[fork]);
  });
  const Expr if_failed = by_place(DType::kInt32, [&](int64_t place, int64_t fork) {
    return forest.is_leaf(fork) ? place : places.if_failed[fork];
  });
  Expr at = table(c, DType::kInt32, forest.roots.size(), [](int64_t root) { return root; }).unsqueeze(0);
  for (int64_t level = forest.depth(); level > 0; --level) {
    at = if_failed.take(0, at) - (x.take_along(1, features.take(0, at)) <= bounds.take(0, at)).cast(DType::kInt32);
  }
  return at.broadcast({x.size(0), at.size(1)});
}

// [samples, targets]. A target for which no tree votes gets 0.
Expr scores(const Lowering& c, const Forest& forest, int64_t targets, Reduction reduction) {
  const double no_vote = reduction == Reduction::kMin ? INFINITY : reduction == Reduction::kMax ? -INFINITY : 0;
  std::vector<double> weights(forest.forks.size() * targets, no_vote);
  for (const auto& [leaf, target, weight] : forest.votes) {
    require(target >= 0 && target < targets, "a leaf votes for target {}, expected 0 to {}", target, targets - 1);
    double& total = weights[leaf * targets + target];
    total = no_vote == 0 ? total + weight : no_vote > 0 ? std::min(total, weight) : std::max(total, weight);
  }
  const Places places(forest);
  const Expr by_place = table(c, working_type(c), places.forks.size() * targets, [&](int64_t i) {
                          return weights[places.forks[i / targets] * targets + i % targets];
                        }).reshape({std::ssize(places.forks), targets});
  const Expr totals = by_place.take(0, places_reached(c, forest, places)).reduce(reduction, {1}).squeeze(1);
  return no_vote == 0 ? totals : where(equal(totals, no_vote), 0, totals);
}

Expr with_base_values(const Lowering& c, const Expr& totals) {
  const char* name = c.node.has("base_values_as_tensor") ? "base_values_as_tensor" : "base_values";
  if (!c.node.has(name) || c.attribute(name).size(0) == 0) return totals;
  const Expr base = c.attribute(name).cast(totals.dtype());
  return totals + (totals.size(1) == 1 ? base.at(0, base.size(0) - 1) : base);
}

void classifier(Lowering& c) {
  Forest forest = read_forest(c.node);
  const int64_t classes = class_labels(c).size(0).constant();
  const bool has_one_score = classes == 2 && std::ranges::all_of(forest.votes, [&](const Forest::Vote& vote) {
                               return vote.target == forest.votes[0].target;
                             });
  for (Forest::Vote& vote : forest.votes) vote.target = has_one_score ? 0 : vote.target;
  Expr totals = with_base_values(c, scores(c, forest, has_one_score ? 1 : classes, Reduction::kSum));
  if (has_one_score) {
    const bool is_probability =
        c.node.get<std::string>("post_transform") != "LOGISTIC" &&
        std::ranges::all_of(forest.votes, [](const Forest::Vote& vote) { return vote.weight >= 0; });
    totals = is_probability ? concat({1 - totals, totals}, 1) : for_both_classes(totals);
  }
  set_classes(c, totals, totals);
}

void regressor(Lowering& c) {
  using enum Reduction;
  const std::string_view name = c.node.choice("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"});
  const Reduction reduction = name == "SUM" ? kSum : name == "AVERAGE" ? kMean : name == "MIN" ? kMin : kMax;
  const Expr totals = with_base_values(c, scores(c, read_forest(c.node), c.positive("n_targets"), reduction));
  c.set(transformed(c, totals).cast(DType::kFloat32));
}

void ensemble(Lowering& c) {
  using enum Reduction;
  const int64_t number = c.node.get<int64_t>("aggregate_function");
  require(number >= 0 && number <= 3, "aggregate_function is {}, expected 0 to 3", number);
  const Expr totals =
      scores(c, read_forest(c.node), c.positive("n_targets"), std::array{kMean, kSum, kMin, kMax}[number]);
  c.set(transformed(c, totals).cast(c.input(0).dtype()));
}

}  // namespace

void add_ml_trees(Registry& registry) {
  registry.add("ai.onnx.ml.TreeEnsemble", ensemble);
  registry.add("ai.onnx.ml.TreeEnsembleClassifier", classifier);
  registry.add("ai.onnx.ml.TreeEnsembleRegressor", regressor);
}

}  // namespace glowplug::importer
