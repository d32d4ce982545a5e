#include "core/assumptions.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "core/dim_terms.h"
#include "core/wrapping.h"

namespace glowplug {
namespace {

using Guard = Assumptions::Guard;
using Limits = std::numeric_limits<int64_t>;
using Wide = __int128;

// No memory holds this many elements, so it bounds a size and a product of sizes alike.
constexpr int64_t kLargestSize = int64_t{1} << 48;

// The values that an expression can take. By default, any.
struct Range {
  Wide low = Limits::min();
  Wide high = Limits::max();
  bool only_sizes = false;

  bool fits() const { return low >= Limits::min() && high <= Limits::max(); }
  bool is_bounded() const { return low > Limits::min() && high < Limits::max(); }
};

Range multiply(const Range& a, const Range& b) {
  const auto [low, high] = std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
  return {low, high, a.only_sizes && b.only_sizes};
}

Range range_of(const Dim& dim, const std::vector<bool>& is_size);

Range range_of(const Factor& factor, const std::vector<bool>& is_size) {
  if (factor.kind == Factor::Kind::kSymbol) {
    return factor.symbol < is_size.size() && is_size[factor.symbol] ? Range{0, kLargestSize, true} : Range{};
  }
  const Range a = range_of(factor.left, is_size);
  const Range b = range_of(factor.right, is_size);
  const bool only_sizes = a.only_sizes && b.only_sizes;
  if (factor.kind == Factor::Kind::kMin) return {std::min(a.low, b.low), std::min(a.high, b.high), only_sizes};
  if (factor.kind == Factor::Kind::kMax) return {std::max(a.low, b.low), std::max(a.high, b.high), only_sizes};
  if (b.low < 0) return {};
  if (b.low != b.high) return {std::min<Wide>(a.low, 0), std::max<Wide>(a.high, 0), only_sizes};
  const auto divided = [&](Wide x) {
    return wrapping::floor_div(static_cast<int64_t>(x), static_cast<int64_t>(b.low));
  };
  return {divided(a.low), divided(a.high), only_sizes};
}

Range range_of(const Term& term, const std::vector<bool>& is_size) {
  Range product = range_of(term.factors[0], is_size);
  for (const Factor& factor : std::span(term.factors).subspan(1)) {
    product = multiply(product, range_of(factor, is_size));
    if (product.only_sizes) {
      product.low = std::clamp<Wide>(product.low, -kLargestSize, 0);
      product.high = std::clamp<Wide>(product.high, 0, kLargestSize);
    }
    if (!product.fits()) return {};
  }
  product = multiply(product, {term.coefficient, term.coefficient, true});
  if (product.only_sizes && std::in_range<int32_t>(term.coefficient)) {
    const Wide most = Wide{kLargestSize} << 8;  // a size times a stride
    product.low = std::clamp(product.low, -most, most);
    product.high = std::clamp(product.high, -most, most);
  }
  return product.fits() ? product : Range{};
}

Range range_of(const Dim& dim, const std::vector<bool>& is_size) {
  const int64_t constant = Dim::Terms::constant_of(dim);
  Range sum{constant, constant, constant > -kLargestSize && constant < kLargestSize};
  for (const Term& term : Dim::Terms::of(dim)) {
    const Range range = range_of(term, is_size);
    sum = {sum.low + range.low, sum.high + range.high, sum.only_sizes && range.only_sizes};
  }
  return sum.fits() ? sum : Range{};
}

bool is_same_for_all_sizes(const Guard& guard, const std::vector<bool>& is_size) {
  if (guard.left == guard.right || (guard.left.is_constant() && guard.right.is_constant())) return true;
  const auto settles = [&](const Range& a, const Range& b) {
    return a.high < b.low || (guard.relation == Guard::Relation::kLess ? a.low >= b.high : a.low > b.high);
  };
  const Range left = range_of(guard.left, is_size);
  const Range right = range_of(guard.right, is_size);
  if (settles(left, right)) return true;
  // Subtracting cancels shared terms, but tells the order only if nothing wraps.
  const bool may_subtract = left.is_bounded() && right.is_bounded() && left.low - right.high > Limits::min() &&
                            left.high - right.low < Limits::max();
  return may_subtract && settles(range_of(guard.left - guard.right, is_size), {0, 0});
}

bool outcome(const Guard& guard, std::span<const int64_t> symbols) {
  const int64_t left = guard.left.evaluate(symbols);
  const int64_t right = guard.right.evaluate(symbols);
  return guard.relation == Guard::Relation::kEqual ? left == right : left < right;
}

}  // namespace

Dim Assumptions::new_size(int64_t example) {
  Dim symbol = new_integer(example);
  is_size_.back() = example <= kLargestSize;
  return symbol;
}

Dim Assumptions::new_integer(int64_t example) {
  examples_.push_back(example);
  is_size_.push_back(false);
  return Dim::symbol(static_cast<int>(examples_.size()) - 1);
}

bool Assumptions::equal(const Dim& a, const Dim& b) {
  if (a == b) return true;
  if (std::is_gt(compare_structure(a, b))) return decide({b, Guard::Relation::kEqual, a});
  return decide({a, Guard::Relation::kEqual, b});
}

bool Assumptions::less(const Dim& a, const Dim& b) { return decide({a, Guard::Relation::kLess, b}); }

bool Assumptions::always_at_most(const Dim& a, const Dim& b) const {
  const Guard guard{b, Guard::Relation::kLess, a};
  return !outcome(guard, examples_) && is_same_for_all_sizes(guard, is_size_);
}

bool Assumptions::decide(Guard guard) {
  guard.expected = outcome(guard, examples_);
  if (!is_same_for_all_sizes(guard, is_size_) && !std::ranges::contains(guards_, guard)) {
    guards_.push_back(guard);
  }
  return guard.expected;
}

int64_t Assumptions::pin(const Dim& dim) {
  const int64_t value = example(dim);
  equal(dim, value);
  return value;
}

bool Assumptions::hold_for(std::span<const int64_t> symbols) const {
  for (size_t id = 0; id < std::min(symbols.size(), is_size_.size()); ++id) {
    if (is_size_[id] && (symbols[id] < 0 || symbols[id] > kLargestSize)) return false;
  }
  return std::ranges::all_of(guards_, [&](const Guard& guard) { return outcome(guard, symbols) == guard.expected; });
}

std::vector<std::string> Assumptions::describe() const {
  std::vector<std::string> lines;
  for (const Guard& guard : guards_) {
    const char* equality = guard.expected ? "==" : "!=";
    const char* order = guard.expected ? "<" : ">=";
    lines.push_back(fmt::format("{} {} {}", guard.left.to_string(),
                                guard.relation == Guard::Relation::kEqual ? equality : order, guard.right.to_string()));
  }
  return lines;
}

}  // namespace glowplug
