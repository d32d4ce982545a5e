#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace glowplug {

// An integer that may depend on a call's sizes: a polynomial, in canonical form, over symbols and floor divisions,
// minima and maxima of other Dims. Arithmetic wraps as int64 does.
class Dim {
 public:
  Dim(int64_t value = 0) : constant_(value) {}  // NOLINT(google-explicit-constructor)
  static Dim symbol(int id);

  bool is_constant() const { return terms_ == nullptr; }
  int64_t constant() const;  // only if is_constant()
  std::optional<int> as_symbol() const;
  // `symbols[id]` is the value of each symbol. Division by zero gives zero.
  int64_t evaluate(std::span<const int64_t> symbols) const;
  // The quotient, if `divisor` divides this whatever the symbols are.
  std::optional<Dim> exact_div(const Dim& divisor) const;
  uint64_t hash() const;
  std::string to_string() const;  // "768*s0*s1"

  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  friend Dim floor_div(const Dim& a, const Dim& b);
  friend Dim min(const Dim& a, const Dim& b);
  friend Dim max(const Dim& a, const Dim& b);
  // The same expression. To ask whether two sizes are equal in this call, use Assumptions.
  friend bool operator==(const Dim& a, const Dim& b);

  struct Terms;

 private:
  int64_t constant_;
  std::shared_ptr<const Terms> terms_;
};

Dim floor_div(const Dim& a, const Dim& b);
Dim ceil_div(const Dim& a, const Dim& b);  // b > 0
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);

using Shape = std::vector<Dim>;
using Extents = std::vector<int64_t>;  // a shape whose sizes are known

Dim element_count(const Shape& shape);
int64_t element_count(const Extents& extents);
bool is_static(const Shape& shape);
Shape to_shape(const Extents& extents);
Extents evaluate(const Shape& shape, std::span<const int64_t> symbols);
Shape row_major_strides(const Shape& shape);
std::vector<int> axis_range(int first, int end);  // empty unless first < end
std::string to_string(const Shape& shape);        // "[s0,128,768]"
std::string to_string(const Extents& extents);

}  // namespace glowplug
