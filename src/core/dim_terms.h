#pragma once

#include <compare>
#include <vector>

#include "core/dim.h"

// The inside of a Dim, for the core's own use.
namespace glowplug {

struct Factor {
  enum class Kind : uint8_t { kSymbol, kFloorDiv, kMin, kMax };
  Kind kind = Kind::kSymbol;
  int symbol = 0;
  Dim left;
  Dim right;
  bool operator==(const Factor&) const = default;
};

struct Term {
  int64_t coefficient = 0;
  std::vector<Factor> factors;  // ascending
  bool operator==(const Term&) const = default;
};

struct Dim::Terms {
  // Higher degrees come first. None is zero or constant, and no two have the same factors.
  std::vector<Term> list;
  size_t factor_count = 0;  // with those inside other factors
  size_t depth = 0;

  static std::span<const Term> of(const Dim& dim) { return dim.terms_ ? dim.terms_->list : std::span<const Term>(); }
  static int64_t constant_of(const Dim& dim) { return dim.constant_; }
  static Dim sum(std::vector<Term> terms, int64_t constant = 0);
};

// A total order on expressions, which says nothing of their values.
std::strong_ordering compare_structure(const Dim& a, const Dim& b);
std::strong_ordering operator<=>(const Factor& a, const Factor& b);

}  // namespace glowplug
