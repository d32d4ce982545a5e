#include "support/compare.h"

#include <fmt/format.h>

#include <cmath>

namespace glowplug::testing {
namespace {

// Elements smaller than this are held to the error allowed at this size.
constexpr double kSmallElement = 1e-2;

template <class T>
std::string describe(const Tensor& tensor, int64_t index, const T& got, const T& expected) {
  Extents position(tensor.rank());
  for (int axis = tensor.rank() - 1; axis >= 0; index /= tensor.extents()[axis--])
    position[axis] = index % tensor.extents()[axis];
  return fmt::format("at {} of {}: expected {}, got {}", to_string(position), to_string(tensor.extents()), expected,
                     got);
}

std::optional<std::string> float_difference(const Tensor& got, const Tensor& expected, const Tolerance& tolerance) {
  const int64_t size = got.size();
  double squared_error = 0;
  double squared_norm = 0;
  double worst_error = -1;
  int64_t worst = 0;
  for (int64_t index = 0; index < size; ++index) {
    const double a = got.float_at(index);
    const double b = expected.float_at(index);
    if (std::isnan(b) ? std::isnan(a) : std::isinf(b) && a == b) continue;
    const double error = std::abs(a - b);
    const bool too_far = tolerance.each_element && error > tolerance.relative * std::max(std::abs(b), kSmallElement);
    if (too_far || !std::isfinite(a) || !std::isfinite(b)) return describe(got, index, a, b);
    squared_error += error * error;
    squared_norm += b * b;
    if (error > worst_error) std::tie(worst_error, worst) = std::pair(error, index);
  }
  if (tolerance.each_element || std::sqrt(squared_error) <= tolerance.relative * std::sqrt(squared_norm)) return {};
  return fmt::format("relative error {:.3g} is over {:.3g}; worst {}", std::sqrt(squared_error / squared_norm),
                     tolerance.relative, describe(got, worst, got.float_at(worst), expected.float_at(worst)));
}

}  // namespace

std::optional<std::string> difference(const Tensor& got, const Tensor& expected, const Tolerance& tolerance) {
  if (is_float(got.dtype())) return float_difference(got, expected, tolerance);
  const int64_t size = got.size();
  for (int64_t index = 0; index < size; ++index) {
    if (got.dtype() == DType::kString) {
      const std::string& text = got.as<std::string>()[index];
      if (text != expected.as<std::string>()[index])
        return describe(got, index, text, expected.as<std::string>()[index]);
    } else if (got.integer_at(index) != expected.integer_at(index)) {
      return describe(got, index, got.integer_at(index), expected.integer_at(index));
    }
  }
  return {};
}

}  // namespace glowplug::testing
