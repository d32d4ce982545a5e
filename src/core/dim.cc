#include "core/dim.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <ranges>

#include "core/dim_terms.h"
#include "core/error.h"
#include "core/hash.h"
#include "core/wrapping.h"

namespace glowplug {
namespace {

using Terms = Dim::Terms;

// A few nodes that square or compare sizes can double an expression each.
void check_complexity(size_t factor_count, size_t depth = 0) {
  constexpr size_t kMostFactors = 1 << 16;
  constexpr size_t kDeepest = 1 << 9;
  if (factor_count <= kMostFactors && depth <= kDeepest) return;
  fail(ErrorKind::kUnsupported, "the formula of a size passes the limit of {} factors, nested {} deep", kMostFactors,
       kDeepest);
}

// Multiplying both sides by one factor keeps this order, which long division relies on.
std::strong_ordering compare_factors(const Term& a, const Term& b) {
  if (a.factors.size() != b.factors.size()) return b.factors.size() <=> a.factors.size();
  return a.factors <=> b.factors;
}

std::vector<Term> all_terms(const Dim& dim) {
  std::vector<Term> terms(Terms::of(dim).begin(), Terms::of(dim).end());
  if (Terms::constant_of(dim) != 0) terms.push_back({Terms::constant_of(dim), {}});
  return terms;
}

int64_t evaluate_factor(const Factor& factor, std::span<const int64_t> symbols) {
  if (factor.kind == Factor::Kind::kSymbol) {
    if (factor.symbol >= symbols.size()) fail(ErrorKind::kInternal, "the symbol s{} has no value", factor.symbol);
    return symbols[factor.symbol];
  }
  const int64_t left = factor.left.evaluate(symbols);
  const int64_t right = factor.right.evaluate(symbols);
  if (factor.kind == Factor::Kind::kFloorDiv) return wrapping::floor_div(left, right);
  return factor.kind == Factor::Kind::kMin ? std::min(left, right) : std::max(left, right);
}

std::string grouped(const Dim& dim) {
  return dim.is_constant() || dim.as_symbol() ? dim.to_string() : "(" + dim.to_string() + ")";
}

std::string factor_text(const Factor& factor) {
  if (factor.kind == Factor::Kind::kSymbol) return fmt::format("s{}", factor.symbol);
  if (factor.kind == Factor::Kind::kFloorDiv) {
    return fmt::format("floor({}/{})", grouped(factor.left), grouped(factor.right));
  }
  return fmt::format("{}({},{})", factor.kind == Factor::Kind::kMin ? "min" : "max", factor.left.to_string(),
                     factor.right.to_string());
}

std::string term_text(const Term& term) {
  if (term.factors.empty()) return std::to_string(term.coefficient);
  std::vector<std::string> factors(std::from_range, term.factors | std::views::transform(factor_text));
  if (term.coefficient == 1) return fmt::format("{}", fmt::join(factors, "*"));
  if (term.coefficient == -1) return fmt::format("-{}", fmt::join(factors, "*"));
  return fmt::format("{}*{}", term.coefficient, fmt::join(factors, "*"));
}

}  // namespace

std::strong_ordering operator<=>(const Factor& a, const Factor& b) {
  if (a.kind != b.kind) return a.kind <=> b.kind;
  if (a.kind == Factor::Kind::kSymbol) return a.symbol <=> b.symbol;
  const auto order = compare_structure(a.left, b.left);
  return std::is_neq(order) ? order : compare_structure(a.right, b.right);
}

std::strong_ordering compare_structure(const Dim& a, const Dim& b) {
  const auto left = Terms::of(a);
  const auto right = Terms::of(b);
  if (left.size() != right.size()) return right.size() <=> left.size();
  for (size_t i = 0; i < left.size(); ++i) {
    if (const auto order = compare_factors(left[i], right[i]); std::is_neq(order)) return order;
    if (left[i].coefficient != right[i].coefficient) return left[i].coefficient <=> right[i].coefficient;
  }
  return Terms::constant_of(a) <=> Terms::constant_of(b);
}

Dim Terms::sum(std::vector<Term> terms, int64_t constant) {
  std::ranges::sort(terms, [](const Term& a, const Term& b) { return std::is_lt(compare_factors(a, b)); });
  Dim result(constant);
  std::vector<Term> merged;
  for (Term& term : terms) {
    if (term.factors.empty()) {
      result.constant_ = wrapping::add(result.constant_, term.coefficient);
    } else if (!merged.empty() && merged.back().factors == term.factors) {
      merged.back().coefficient = wrapping::add(merged.back().coefficient, term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  if (merged.empty()) return result;
  Terms whole{std::move(merged)};
  for (const Term& term : whole.list) {
    whole.factor_count += term.factors.size();
    for (const Factor& factor : term.factors) {
      for (const Terms* inner : {factor.left.terms_.get(), factor.right.terms_.get()}) {
        if (inner == nullptr) continue;
        whole.factor_count += inner->factor_count;
        whole.depth = std::max(whole.depth, inner->depth + 1);
      }
    }
  }
  check_complexity(whole.factor_count, whole.depth);
  result.terms_ = std::make_shared<const Terms>(std::move(whole));
  return result;
}

Dim Dim::symbol(int id) { return Terms::sum({Term{1, {Factor{.symbol = id}}}}); }

int64_t Dim::constant() const {
  if (!is_constant()) fail(ErrorKind::kInternal, "expected a constant, got {}", to_string());
  return constant_;
}

std::optional<int> Dim::as_symbol() const {
  if (is_constant() || constant_ != 0 || terms_->list.size() != 1) return {};
  const Term& term = terms_->list[0];
  if (term.coefficient != 1 || term.factors.size() != 1 || term.factors[0].kind != Factor::Kind::kSymbol) return {};
  return term.factors[0].symbol;
}

int64_t Dim::evaluate(std::span<const int64_t> symbols) const {
  int64_t total = constant_;
  for (const Term& term : Terms::of(*this)) {
    int64_t product = term.coefficient;
    for (const Factor& factor : term.factors) product = wrapping::mul(product, evaluate_factor(factor, symbols));
    total = wrapping::add(total, product);
  }
  return total;
}

// Long division: each step cancels the leading term of what remains.
std::optional<Dim> Dim::exact_div(const Dim& divisor) const {
  if (divisor == 0) return {};
  const Term lead = all_terms(divisor).front();
  Dim quotient;
  for (Dim rest = *this; rest != 0;) {
    const Term top = all_terms(rest).front();
    if (wrapping::rem(top.coefficient, lead.coefficient) != 0) return {};
    if (!std::ranges::includes(top.factors, lead.factors)) return {};
    Term ratio{wrapping::div(top.coefficient, lead.coefficient), {}};
    std::ranges::set_difference(top.factors, lead.factors, std::back_inserter(ratio.factors));
    const Dim step = Terms::sum({std::move(ratio)});
    quotient = quotient + step;
    rest = rest - step * divisor;
  }
  return quotient;
}

uint64_t Dim::hash() const {
  uint64_t hash = hash_combine(0, constant_);
  for (const Term& term : Terms::of(*this)) {
    hash = hash_combine(hash, term.coefficient);
    for (const Factor& factor : term.factors) {
      hash = hash_combine(hash, static_cast<uint64_t>(factor.kind) << 32 | factor.symbol);
      if (factor.kind == Factor::Kind::kSymbol) continue;
      hash = hash_combine(hash_combine(hash, factor.left.hash()), factor.right.hash());
    }
  }
  return hash;
}

std::string Dim::to_string() const {
  if (is_constant()) return std::to_string(constant_);
  std::string text;
  for (const Term& term : all_terms(*this)) {
    if (!text.empty() && term.coefficient > 0) text += '+';
    text += term_text(term);
  }
  return text;
}

Dim operator+(const Dim& a, const Dim& b) {
  if (a.is_constant() || b.is_constant()) {
    Dim sum = a.is_constant() ? b : a;
    sum.constant_ = wrapping::add(a.constant_, b.constant_);
    return sum;
  }
  std::vector<Term> terms = a.terms_->list;
  terms.append_range(b.terms_->list);
  return Terms::sum(std::move(terms), wrapping::add(a.constant_, b.constant_));
}

Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }

Dim operator*(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return wrapping::mul(a.constant_, b.constant_);
  if (a == 1) return b;
  if (b == 1) return a;
  if (a.terms_ && b.terms_) {
    check_complexity(a.terms_->factor_count * b.terms_->list.size() + b.terms_->factor_count * a.terms_->list.size());
  }
  std::vector<Term> terms;
  const std::vector<Term> right_terms = all_terms(b);
  for (const Term& left : all_terms(a)) {
    for (const Term& right : right_terms) {
      terms.push_back({wrapping::mul(left.coefficient, right.coefficient), {}});
      std::ranges::merge(left.factors, right.factors, std::back_inserter(terms.back().factors));
    }
  }
  return Terms::sum(std::move(terms));
}

bool operator==(const Dim& a, const Dim& b) {
  return a.constant_ == b.constant_ && (a.terms_ == b.terms_ || std::ranges::equal(Terms::of(a), Terms::of(b)));
}

}  // namespace glowplug
