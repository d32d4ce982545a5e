// Products of one operand by several weights, such as Q, K and V, become slices of one product by all of them.
#include <algorithm>
#include <map>
#include <ranges>
#include <unordered_map>

#include "passes/rewrites/match.h"
#include "passes/rewrites/rules.h"

namespace glowplug::passes {
namespace {

using ir::Value;

// Each node of a merged product remembers all of its members, so the cost of merging grows with their square.
constexpr int kLargestFamily = 64;

struct Sibling {
  Value result;  // the product, or its sum with the bias
  Value weights;
  Value bias = nullptr;
};

struct Family {
  Value left = nullptr;
  std::vector<Sibling> members;
  Value merged = nullptr;
};

// The constant that `operand` repeats, if that varies only along its last `axes` axes, and along the last for sure.
Value shared_constant(Value operand, int axes) {
  Value source = ir::without_broadcast(operand);
  const auto is_one = [](const Dim& size) { return size == 1; };
  const bool fits = std::all_of(source->shape.begin(), source->shape.end() - axes, is_one) &&
                    std::equal(source->shape.end() - axes, source->shape.end(), operand->shape.end() - axes);
  return source->is_constant && fits ? source : nullptr;
}

std::vector<Family> find_families(const ir::Graph& graph) {
  const std::vector<int> uses = count_uses(graph);
  std::unordered_map<Value, Sibling> biased;
  for (const auto& node : graph.nodes) {
    if (!is_op(node.get(), ir::ElementOp::kAdd)) continue;
    for (const auto& [product, addend] : both_orders(node.get())) {
      if (!product->is<ir::Product>() || uses[product->id] != 1) continue;
      if (Value bias = shared_constant(addend, 1)) biased[product] = {node.get(), nullptr, bias};
    }
  }
  std::map<std::pair<int, DType>, Family> by_left;
  for (const auto& node : graph.nodes) {
    Value weights = node->is<ir::Product>() && !node->is_constant ? shared_constant(node->operands[1], 2) : nullptr;
    if (weights == nullptr) continue;
    Family& family = by_left[{node->operands[0]->id, node->dtype}];
    family.left = node->operands[0];
    family.members.push_back(biased.try_emplace(node.get(), Sibling{node.get(), nullptr}).first->second);
    family.members.back().weights = weights;
  }
  std::vector<Family> families;
  for (const auto& [key, family] : by_left) {
    for (const auto members : family.members | std::views::chunk(kLargestFamily)) {
      if (members.size() > 1) families.push_back({family.left, {members.begin(), members.end()}});
    }
  }
  return families;
}

Value merge(Rewriter& rewriter, const Family& family) {
  ir::Builder& builder = rewriter.builder();
  std::vector<Value> results(family.members.size());
  std::ranges::transform(family.members, results.begin(), &Sibling::result);
  rewriter.absorb(results, {family.left});
  const DType dtype = results[0]->dtype;
  const int last = family.left->rank() - 1;
  std::vector<Value> weights;
  std::vector<Value> biases;
  for (const Sibling& member : family.members) {
    weights.push_back(rewriter[member.weights]);
    Shape row(last + 1, 1);
    row[last] = member.weights->shape[last];
    // Adding -0 changes no value.
    biases.push_back(
        builder.broadcast(member.bias != nullptr ? rewriter[member.bias] : builder.scalar(dtype, -0.0), row));
  }
  Value product = builder.product(rewriter[family.left], builder.concat(weights, last), dtype);
  if (std::ranges::count(family.members, nullptr, &Sibling::bias) == std::ssize(results)) return product;
  return builder.map(ir::ElementOp::kAdd, {product, builder.concat(biases, last)});
}

}  // namespace

Rule sibling_products_rule(const ir::Graph& graph) {
  struct Place {
    size_t family;
    Dim first_column;
  };
  std::vector<Family> families = find_families(graph);
  std::unordered_map<Value, Place> places;
  for (size_t i = 0; i < families.size(); ++i) {
    Dim column = 0;
    for (const Sibling& member : families[i].members) {
      places[member.result] = {i, column};
      column = column + member.result->shape.back();
    }
  }
  return [families, places](Rewriter& rewriter, Value node) mutable -> Value {
    const auto place = places.find(node);
    if (place == places.end()) return nullptr;
    Family& family = families[place->second.family];
    if (family.merged == nullptr) family.merged = merge(rewriter, family);
    rewriter.builder().set_origins(node->origins);
    return rewriter.builder().slice_axis(family.merged, node->rank() - 1, place->second.first_column,
                                         node->shape.back());
  };
}

}  // namespace glowplug::passes
