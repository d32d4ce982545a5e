// The operations on Dims that leave the polynomials: division, minimum and maximum. Their identities take it that the
// operands do not wrap.
#include <algorithm>
#include <limits>
#include <numeric>

#include "core/dim_terms.h"
#include "core/wrapping.h"

namespace glowplug {
namespace {

using Terms = Dim::Terms;
using Limits = std::numeric_limits<int64_t>;

Dim opaque(Factor::Kind kind, const Dim& left, const Dim& right) {
  return Terms::sum({Term{1, {Factor{kind, 0, left, right}}}});
}

const Factor* lone_factor(const Term& term, Factor::Kind kind) {
  const bool lone = term.coefficient == 1 && term.factors.size() == 1 && term.factors[0].kind == kind;
  return lone ? term.factors.data() : nullptr;
}

// No coefficient of `rest` is a multiple of the divisor, and its constant is a remainder.
Dim divide_remainder(const Dim& rest, int64_t divisor) {
  if (rest.is_constant()) return 0;
  int64_t common = divisor;
  for (const Term& term : Terms::of(rest)) common = std::gcd(common, term.coefficient % divisor);
  if (common > 1) return floor_div(floor_div(rest, common), divisor / common);
  for (const Term& term : Terms::of(rest)) {
    // floor((floor(x / a) + p) / b) = floor((x + a p) / (a b))
    const Factor* inner = lone_factor(term, Factor::Kind::kFloorDiv);
    if (inner == nullptr || !inner->right.is_constant()) continue;
    const int64_t first = inner->right.constant();
    if (first <= 0 || first > std::numeric_limits<int32_t>::max() / divisor) continue;
    return floor_div(inner->left + (rest - Terms::sum({term})) * first, first * divisor);
  }
  return opaque(Factor::Kind::kFloorDiv, rest, divisor);
}

Dim divide_by_positive(const Dim& dividend, int64_t divisor) {
  std::vector<Term> whole;
  std::vector<Term> rest;
  for (const Term& term : Terms::of(dividend)) {
    if (term.coefficient % divisor == 0) {
      whole.push_back({term.coefficient / divisor, term.factors});
    } else {
      rest.push_back(term);
    }
  }
  const int64_t constant = Terms::constant_of(dividend);
  return Terms::sum(std::move(whole), wrapping::floor_div(constant, divisor)) +
         divide_remainder(Terms::sum(std::move(rest), wrapping::mod(constant, divisor)), divisor);
}

Dim extreme(Factor::Kind kind, const Dim& a, const Dim& b) {
  if (std::is_gt(compare_structure(a, b))) return extreme(kind, b, a);  // a constant goes last
  const bool is_min = kind == Factor::Kind::kMin;
  if (std::ranges::equal(Terms::of(a), Terms::of(b))) return is_min ? a : b;
  if (b == (is_min ? Limits::max() : Limits::min())) return a;
  if (b == (is_min ? Limits::min() : Limits::max())) return b;
  if (b.is_constant() && Terms::of(a).size() == 1 && Terms::constant_of(a) == 0) {
    const Factor* inner = lone_factor(Terms::of(a)[0], kind);
    if (inner != nullptr && inner->right.is_constant()) {
      return extreme(kind, inner->left, extreme(kind, inner->right, b));
    }
  }
  return opaque(kind, a, b);
}

}  // namespace

Dim floor_div(const Dim& a, const Dim& b) {
  if (a == 0 || b == 0) return 0;
  if (a.is_constant() && b.is_constant()) return wrapping::floor_div(a.constant(), b.constant());
  // A symbolic divisor cannot cancel here, as it may be zero.
  if (!b.is_constant() || b == Limits::min()) return opaque(Factor::Kind::kFloorDiv, a, b);
  return b.constant() > 0 ? divide_by_positive(a, b.constant()) : divide_by_positive(0 - a, -b.constant());
}

Dim ceil_div(const Dim& a, const Dim& b) { return floor_div(a - 1, b) + 1; }

Dim min(const Dim& a, const Dim& b) { return extreme(Factor::Kind::kMin, a, b); }

Dim max(const Dim& a, const Dim& b) { return extreme(Factor::Kind::kMax, a, b); }

}  // namespace glowplug
