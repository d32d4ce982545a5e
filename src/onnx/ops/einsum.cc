#include <algorithm>
#include <cctype>
#include <map>

#include "onnx/lowering.h"
#include "onnx/ops/families.h"

namespace glowplug::importer {
namespace {

// One character for each axis. The axes of an ellipsis are numbered from the last, so that they line up.
using Labels = std::string;
constexpr int kMostUnnamedAxes = 64;  // keeps their numbers below the letters

struct Factor {
  Expr value;
  Labels labels;

  int axis(char label) const { return static_cast<int>(labels.find(label)); }
  Shape sizes(const Labels& chosen) const {
    Shape shape;
    for (const char label : chosen) shape.push_back(value.size(axis(label)));
    return shape;
  }
  Expr ordered(const Labels& chosen) const {
    std::vector<int> order;
    for (const char label : chosen) order.push_back(axis(label));
    return value.transpose(std::move(order));
  }
};

Labels common(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](char label) { return !others.contains(label); });
  return labels;
}

Labels without(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](char label) { return others.contains(label); });
  return labels;
}

Labels unnamed_axes(int count) {
  require(count >= 0 && count <= kMostUnnamedAxes, "an ellipsis cannot stand for {} axes", count);
  Labels labels;
  for (int i = count; i > 0; --i) labels.push_back(static_cast<char>(i));
  return labels;
}

Labels parse_term(std::string term, int unnamed) {
  const size_t dots = term.find("...");
  if (dots != std::string::npos) term.erase(dots, 3);
  require(std::ranges::all_of(term, [](unsigned char c) { return std::isalpha(c) != 0; }),
          "its equation has the term '{}', expected letters and at most one ellipsis", term);
  return dots == std::string::npos ? term : term.insert(dots, unnamed_axes(unnamed));
}

Factor take_diagonals(const Lowering& c, Factor f) {
  for (size_t axis = f.labels.size(); axis-- > 0;) {
    const int first = f.axis(f.labels[axis]);
    if (first == axis) continue;
    const Dim size = f.value.size(first);
    c.expect_size("the size of an axis with a repeated label", f.value.size(axis), size);
    f.value =
        f.value.move_axis(axis, first + 1).regroup(first, 2, {size * size}).take(first, c.iota(size) * (size + 1));
    f.labels.erase(axis, 1);
  }
  return f;
}

Factor sum_all_but(const Factor& f, const Labels& needed) {
  std::vector<int> axes;
  for (const char label : without(f.labels, needed)) axes.push_back(f.axis(label));
  const Labels kept = common(f.labels, needed);
  return {f.value.reduce(Reduction::kSum, axes).reshape(f.sizes(kept)), kept};
}

Factor contract(Factor a, Factor b, const Labels& needed) {
  a = sum_all_but(a, needed + b.labels);
  b = sum_all_but(b, needed + a.labels);
  const Labels batch = common(common(a.labels, b.labels), needed);
  const Labels depth = without(common(a.labels, b.labels), needed);
  const Labels rows = without(a.labels, b.labels);
  const Labels columns = without(b.labels, a.labels);
  const auto matrices = [&](const Factor& f, const Labels& down, const Labels& across) {
    return f.ordered(batch + down + across)
        .reshape(joined(f.sizes(batch), {element_count(f.sizes(down)), element_count(f.sizes(across))}));
  };
  const Expr left = matrices(a, rows, depth);
  const Expr right = matrices(b, depth, columns);
  const Expr product = depth.empty() ? left * right : matmul(left, right);
  return {product.regroup(product.rank() - 2, 2, joined(a.sizes(rows), b.sizes(columns))), batch + rows + columns};
}

std::vector<Factor> parse_factors(const Lowering& c, std::string terms) {
  const auto count = std::ranges::count(terms, ',') + 1;
  require(count == c.node.inputs.size(), "its equation has {} terms for {} inputs", count, c.node.inputs.size());
  std::vector<Factor> factors;
  for (const Expr& x : c.inputs()) {
    const std::string term = terms.substr(0, terms.find(','));
    terms.erase(0, term.size() + 1);
    factors.push_back({x, parse_term(term, x.rank() + 3 - static_cast<int>(term.size()))});
    require(factors.back().labels.size() == x.rank(), "the term '{}' does not suit rank {}", term, x.rank());
  }
  return factors;
}

void broadcast_labels(const Lowering& c, std::vector<Factor>& factors) {
  std::map<char, Shape> sizes;
  for (const Factor& f : factors) {
    for (const char label : f.labels) sizes[label] = c.builder.common_shape(sizes[label], f.sizes({label}));
  }
  for (Factor& f : factors) {
    Shape shape;
    for (const char label : f.labels) shape.push_back(sizes[label][0]);
    f.value = f.value.broadcast(shape);
  }
}

Labels parse_result(const std::optional<std::string>& term, const Labels& all) {
  int unnamed = 0;
  while (all.contains(static_cast<char>(unnamed + 1)) && unnamed < kMostUnnamedAxes) ++unnamed;
  if (term) {
    const Labels result = parse_term(*term, unnamed);
    const auto is_fit = [&](char label) { return all.contains(label) && std::ranges::count(result, label) == 1; };
    require(std::ranges::all_of(result, is_fit), "the result '{}' has a repeated or unknown label", *term);
    return parse_term(*term, unnamed);
  }
  Labels single = without(all, unnamed_axes(unnamed));
  std::erase_if(single, [&](char label) { return std::ranges::count(all, label) > 1; });
  std::ranges::sort(single);
  return unnamed_axes(unnamed) + single;
}

void einsum(Lowering& c) {
  std::string equation = c.node.get<std::string>("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::vector<Factor> factors = parse_factors(c, equation.substr(0, arrow));
  const auto labels_from = [&](size_t first) {
    Labels labels;
    for (size_t i = first; i < factors.size(); ++i) labels += factors[i].labels;
    return labels;
  };
  const Labels result = parse_result(
      arrow == std::string::npos ? std::nullopt : std::optional(equation.substr(arrow + 2)), labels_from(0));
  for (Factor& f : factors) f = take_diagonals(c, f);
  broadcast_labels(c, factors);
  Factor product = factors[0];
  for (size_t i = 1; i < factors.size(); ++i) product = contract(product, factors[i], result + labels_from(i + 1));
  c.set(sum_all_but(product, result).ordered(result));
}

}  // namespace

void add_einsum(Registry& registry) { registry.add("Einsum", einsum); }

}  // namespace glowplug::importer
