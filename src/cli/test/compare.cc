#include <algorithm>
#include <cmath>

#include "cli/test/test.h"
#include "cli/text.h"
#include "core/error.h"

namespace glowplug::cli {
namespace {

// How far beyond the tolerance the element lies. 0 or less if it is within.
double excess(const Tensor& got, const Tensor& expected, int64_t index, const Tolerance& tolerance) {
  if (got.dtype() == DType::kString) return got.as<std::string>()[index] == expected.as<std::string>()[index] ? 0 : 1;
  const double actual = tolerance.clamps ? std::clamp(got.float_at(index), 0.0, 255.0) : got.float_at(index);
  const double wanted = expected.float_at(index);
  if (!is_float(got.dtype()))
    return got.integer_at(index) == expected.integer_at(index) ? 0 : 1 + std::abs(actual - wanted);
  if (actual == wanted || (std::isnan(actual) && std::isnan(wanted))) return 0;
  if (!std::isfinite(actual) || !std::isfinite(wanted)) return INFINITY;
  return std::abs(actual - wanted) - (tolerance.absolute + tolerance.relative * std::abs(wanted));
}

Extents coordinates_of(int64_t index, Extents extents) {
  for (size_t axis = extents.size(); axis-- > 0;) index /= std::exchange(extents[axis], index % extents[axis]);
  return extents;
}

std::optional<std::string> tensor_mismatch(const Tensor& got, const Tensor& expected, const Tolerance& tolerance) {
  if (got.dtype() != expected.dtype() || got.extents() != expected.extents()) {
    return fmt::format("expected {}, got {}", describe(expected), describe(got));
  }
  const int64_t size = got.size();
  int64_t wrong = 0;
  std::pair<double, int64_t> worst;
  for (int64_t i = 0; i < size; ++i) {
    const double amount = excess(got, expected, i, tolerance);
    if (amount > 0) ++wrong;
    if (amount > worst.first) worst = {amount, i};
  }
  if (wrong == 0) return std::nullopt;
  return fmt::format("{} of {} elements differ; the worst is {}: expected {}, got {}", wrong, size,
                     to_string(coordinates_of(worst.second, got.extents())), element_text(expected, worst.second),
                     element_text(got, worst.second));
}

}  // namespace

std::optional<std::string> mismatch(const Datum& got, const Datum& expected, const Tolerance& tolerance) {
  if (got.index() != expected.index()) return fmt::format("expected {}, got {}", kind_of(expected), kind_of(got));
  if (const auto* tensor = std::get_if<Tensor>(&got))
    return tensor_mismatch(*tensor, std::get<Tensor>(expected), tolerance);
  const auto* sequence = std::get_if<Sequence>(&got);
  if (sequence == nullptr) return std::nullopt;
  const auto& wanted = std::get<Sequence>(expected);
  if (sequence->size() != wanted.size())
    return fmt::format("expected {} tensors, got {}", wanted.size(), sequence->size());
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (const auto problem = tensor_mismatch((*sequence)[i], wanted[i], tolerance))
      return fmt::format("tensor {}: {}", i, *problem);
  }
  return std::nullopt;
}

}  // namespace glowplug::cli
