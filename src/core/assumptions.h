#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/dim.h"

namespace glowplug {

// What a compiled variant takes for granted about its symbols. Each question is answered for the call that is being
// compiled; unless the answer holds for all sizes, it is recorded as a guard that later calls must pass.
class Assumptions {
 public:
  Dim new_size(int64_t example);     // a symbol that is never negative
  Dim new_integer(int64_t example);  // a symbol of either sign

  bool equal(const Dim& a, const Dim& b);
  bool less(const Dim& a, const Dim& b);
  // Whether a <= b is known to hold whatever the symbols are. Records nothing.
  bool always_at_most(const Dim& a, const Dim& b) const;
  // Fixes `dim` at its present value, so every other value compiles anew. For axes and flags, never for sizes.
  int64_t pin(const Dim& dim);

  // The value in the call being compiled, with no guard: for choices that affect speed alone.
  int64_t example(const Dim& dim) const { return dim.evaluate(examples_); }
  std::span<const int64_t> examples() const { return examples_; }

  bool hold_for(std::span<const int64_t> symbols) const;
  std::vector<std::string> describe() const;  // "s1 < 513"

  struct Guard {
    enum class Relation { kEqual, kLess };
    Dim left;
    Relation relation;
    Dim right;
    bool expected;
    bool operator==(const Guard&) const = default;
  };
  const std::vector<Guard>& guards() const { return guards_; }

 private:
  bool decide(Guard guard);

  std::vector<int64_t> examples_;
  std::vector<bool> is_size_;
  std::vector<Guard> guards_;
};

}  // namespace glowplug
