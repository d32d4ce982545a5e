#include "onnx/ops/ml/forest.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "onnx/ops/ml/scores.h"

namespace glowplug::importer {
namespace {

// In the order of their numbers in TreeEnsemble.
constexpr std::array<std::string_view, 7> kModes{"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE",   "BRANCH_GT",
                                                 "BRANCH_EQ",  "BRANCH_NEQ", "BRANCH_MEMBER"};
enum Mode : int64_t { kLeq, kLt, kGte, kGt, kEq, kNeq, kMember };

Forest::Fork leaf(int64_t number) { return {number, number}; }

// One attribute of a table, which must have an entry for each row.
class Column {
 public:
  Column(const Node& node, std::string_view name) : name_(name), values_(tensor_attribute(node, name)) {}
  int64_t size() const { return values_.size(); }
  int64_t operator[](int64_t row) const { return values_.integer_at(checked(row)); }
  double real(int64_t row) const { return values_.float_at(checked(row)); }

 private:
  int64_t checked(int64_t row) const {
    if (row < 0 || row >= size()) fail(ErrorKind::kInvalidModel, "{} has no entry {}", name_, row);
    return row;
  }

  std::string name_;
  Tensor values_;
};

// The columns that both encodings have.
class Branches {
 public:
  explicit Branches(const Node& node)
      : features_(node, "nodes_featureids"), tracks_true_(node.get("nodes_missing_value_tracks_true", Extents{})) {
    tracks_true_.resize(features_.size());
  }
  int64_t size() const { return features_.size(); }

  // A test for equality takes a second fork, which goes to the end of the forest.
  Forest::Fork fork(Forest& forest, int64_t row, int64_t mode, double threshold, int64_t yes, int64_t no) const {
    if (mode < kLeq || mode > kNeq) fail(ErrorKind::kInvalidModel, "node {} has an unknown mode", row);
    if (mode == kNeq) std::swap(yes, no);
    const bool nan_is_yes = mode != kNeq && tracks_true_[row] != 0;
    if (std::isnan(threshold)) return {no, nan_is_yes ? yes : no, features_[row], INFINITY};
    const auto test = [&](bool is_above, bool is_strict, int64_t passed, int64_t failed) {
      return Forest::Fork{passed, failed, features_[row], is_above ? -threshold : threshold, is_strict, is_above};
    };
    if (mode < kEq) {
      const bool is_above = mode == kGte || mode == kGt;
      const bool is_strict = mode == kLt || mode == kGt;
      return nan_is_yes ? test(!is_above, !is_strict, no, yes) : test(is_above, is_strict, yes, no);
    }
    const int64_t second = std::ssize(forest.forks);
    forest.forks.push_back(nan_is_yes ? test(true, true, no, yes) : test(true, false, yes, no));
    return nan_is_yes ? test(false, true, no, second) : test(false, false, second, no);
  }

 private:
  Column features_;
  Extents tracks_true_;
};

// TreeEnsembleClassifier and TreeEnsembleRegressor name each node by its tree and its number there.
Forest from_named_nodes(const Node& node) {
  const Branches branches(node);
  const Column trees(node, "nodes_treeids");
  const Column numbers(node, "nodes_nodeids");
  Forest forest{.forks = std::vector<Forest::Fork>(branches.size())};
  std::vector<std::array<int64_t, 3>> names;  // the tree, the number, and the row
  names.reserve(branches.size());
  std::set<int64_t> seen;
  for (int64_t row = 0; row < branches.size(); ++row) {
    const int64_t tree = trees[row];
    if ((row == 0 || tree != names.back()[0]) && seen.insert(tree).second) forest.roots.push_back(row);
    names.push_back({tree, numbers[row], row});
  }
  if (!std::ranges::is_sorted(names)) std::ranges::sort(names);
  size_t tree_start = 0;
  const auto row_of = [&](int64_t tree, int64_t number) {
    const auto is_at = [&](size_t at) { return at < names.size() && names[at][0] == tree && names[at][1] == number; };
    // Nodes are mostly numbered from 0, and asked for a tree at a time.
    if (!is_at(tree_start + number)) {
      tree_start = std::ranges::lower_bound(names, std::array{tree, number, INT64_MIN}) - names.begin() -
                   static_cast<size_t>(number);
    }
    if (!is_at(tree_start + number)) fail(ErrorKind::kInvalidModel, "tree {} has no node {}", tree, number);
    return names[tree_start + number][2];
  };

  std::vector<std::string> modes = node.get<std::vector<std::string>>("nodes_modes");
  modes.resize(branches.size());
  const Column thresholds(node, any_of(node, {"nodes_values_as_tensor", "nodes_values"}));
  const Column yes(node, "nodes_truenodeids");
  const Column no(node, "nodes_falsenodeids");
  for (int64_t row = 0; row < branches.size(); ++row) {
    const int64_t mode = std::ranges::find(kModes, modes[row]) - kModes.begin();
    forest.forks[row] = modes[row] == "LEAF" ? leaf(row)
                                             : branches.fork(forest, row, mode, thresholds.real(row),
                                                             row_of(trees[row], yes[row]), row_of(trees[row], no[row]));
  }

  const std::string kind = node.has("class_ids") ? "class_" : "target_";
  const Column voting_trees(node, kind + "treeids");
  const Column voters(node, kind + "nodeids");
  const Column targets(node, kind + "ids");
  const Column weights(node, kind + (node.has(kind + "weights_as_tensor") ? "weights_as_tensor" : "weights"));
  forest.votes.reserve(targets.size());
  for (int64_t i = 0; i < targets.size(); ++i)
    forest.votes.push_back({row_of(voting_trees[i], voters[i]), targets[i], weights.real(i)});
  return forest;
}

// TreeEnsemble lists branches and leaves apart. A test for membership becomes a chain of tests for equality.
Forest from_branches_and_leaves(const Node& node) {
  const Branches branches(node);
  const Column targets(node, "leaf_targetids");
  const Column weights(node, "leaf_weights");
  Forest forest{.forks = std::vector<Forest::Fork>(branches.size()), .roots = node.get<Extents>("tree_roots")};
  for (int64_t i = 0; i < targets.size(); ++i) {
    forest.votes.push_back({branches.size() + i, targets[i], weights.real(i)});
    forest.forks.push_back(leaf(branches.size() + i));
  }
  const auto place = [&](int64_t number, bool is_leaf) {
    if (number < 0 || number >= (is_leaf ? targets.size() : branches.size())) {
      fail(ErrorKind::kInvalidModel, "it has no {} {}", is_leaf ? "leaf" : "node", number);
    }
    return is_leaf ? branches.size() + number : number;
  };
  for (const int64_t root : forest.roots) place(root, false);

  const Column modes(node, "nodes_modes");
  const Column thresholds(node, "nodes_splits");
  const std::array<Column, 2> children{{{node, "nodes_truenodeids"}, {node, "nodes_falsenodeids"}}};
  const std::array<Column, 2> are_leaves{{{node, "nodes_trueleafs"}, {node, "nodes_falseleafs"}}};
  int64_t next_member = 0;
  for (int64_t row = 0; row < branches.size(); ++row) {
    const int64_t yes = place(children[0][row], are_leaves[0][row] != 0);
    int64_t no = place(children[1][row], are_leaves[1][row] != 0);
    if (modes[row] != kMember) {
      forest.forks[row] = branches.fork(forest, row, modes[row], thresholds.real(row), yes, no);
      continue;
    }
    for (const Column members(node, "membership_values"); !std::isnan(members.real(next_member++));) {
      forest.forks.push_back(branches.fork(forest, row, kEq, members.real(next_member - 1), yes, no));
      no = std::ssize(forest.forks) - 1;
    }
    forest.forks[row] = {no, no};
  }
  return forest;
}

}  // namespace

int64_t Forest::depth() const {
  Extents level = roots;
  for (int64_t depth = 0; depth <= std::ssize(forks); ++depth) {
    Extents below;
    for (const int64_t fork : level) {
      if (!is_leaf(fork)) below.insert(below.end(), {forks[fork].passed, forks[fork].failed});
    }
    if (below.empty()) return depth;
    std::ranges::sort(below);
    level.assign(below.begin(), std::ranges::unique(below).begin());
  }
  fail(ErrorKind::kInvalidModel, "a tree has a cycle");
}

Forest read_forest(const Node& node) {
  return node.has("tree_roots") ? from_branches_and_leaves(node) : from_named_nodes(node);
}

}  // namespace glowplug::importer
