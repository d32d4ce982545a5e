#include "cpu/loops/rows.h"

#include <algorithm>
#include <cmath>
#include <span>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/loops/rows.cc"
#include <hwy/foreach_target.h>

#include "cpu/loops/activations-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glowplug::cpu::HWY_NAMESPACE {
namespace {

// Calls visit(start, end) on parts of a row that are short enough to sum in fp32.
template <class Visit>
HWY_INLINE void for_each_part(int64_t length, const Visit& visit) {
  constexpr int64_t kPart = 256 * kLanes;
  for (int64_t start = 0; start < length; start += kPart) visit(start, std::min(start + kPart, length));
}

template <class B>
HWY_INLINE void accumulate(Vector& sum, const B& terms) {
  sum = hn::Add(sum, fold([](Vector a, Vector b) GLOWPLUG_INLINE { return hn::Add(a, b); }, terms));
}

// The sum of term(stretch) over a row.
template <class Term>
HWY_INLINE double sum_of(int64_t length, const Term& term) {
  double total = 0;
  for_each_part(length, [&](int64_t start, int64_t end) GLOWPLUG_INLINE {
    Vector sum = splat(0);
    for_each_stretch(start, end, [&](auto at) GLOWPLUG_INLINE { accumulate(sum, at.padded(term(at), 0)); });
    total += hn::ReduceSum(kFloats, sum);
  });
  return total;
}

// Writes the row's scores and gives the largest. A NaN may be missed here: it reaches the sum.
HWY_INLINE float write_scores(const SoftmaxRows& softmax, int64_t row) {
  const float* in = softmax.in.row<float>(row);
  const float* bias = softmax.bias.data != nullptr ? softmax.bias.row<float>(row) : nullptr;
  float* out = softmax.out.row<float>(row);
  const auto scale = static_cast<float>(softmax.scale);
  const auto larger = [](Vector a, Vector b) GLOWPLUG_INLINE { return hn::Max(a, b); };
  const bool fills = softmax.fill.has_value();
  const Vector fill = splat(static_cast<float>(softmax.fill.value_or(0)));
  const auto filled = [&](Vector score, Vector addend)
                          GLOWPLUG_INLINE { return hn::IfThenElse(hn::Eq(addend, fill), fill, score); };
  Vector largest = splat(-kInfinity);
  for_each_stretch(0, softmax.columns, [&](auto at) GLOWPLUG_INLINE {
    auto scores = bias != nullptr ? mul_add(at.read(in), scale, at.read(bias)) : mul(at.read(in), scale);
    if (fills) scores = each(filled, scores, at.read(bias));
    at.write(scores, out);
    largest = larger(largest, fold(larger, at.padded(scores, -kInfinity)));
  });
  return hn::ReduceMax(kFloats, largest);
}

HWY_INLINE double write_exponentials(float* row, int64_t length, float largest) {
  return sum_of(length, [&](auto at) GLOWPLUG_INLINE {
    const auto weights = exp_of_negative(sub(at.read(row), largest));
    at.write(weights, row);
    return weights;
  });
}

HWY_INLINE void write_log_softmax(float* row, int64_t length, float largest) {
  const auto shifted = [&](auto at) GLOWPLUG_INLINE { return sub(at.read(row), largest); };
  const double total = sum_of(length, [&](auto at) GLOWPLUG_INLINE { return exp_of_negative(shifted(at)); });
  const auto offset = static_cast<float>(std::log(total));
  for_each_stretch(0, length, [&](auto at) GLOWPLUG_INLINE { at.write(sub(shifted(at), offset), row); });
}

HWY_INLINE void divide_row(float* row, int64_t length, float total) {
  const float factor = 1 / total;
  for_each_stretch(0, length, [&](auto at) GLOWPLUG_INLINE { at.write(mul(at.read(row), factor), row); });
}

// Each pass ends in a slow reduction. Taking it over several rows lets those overlap, if they fit the first-level
// cache.
constexpr int64_t kRowsAtOnce = 8;
constexpr int64_t kElementsAtOnce = 2048;

void softmax_floats(const SoftmaxRows& softmax) {
  const int64_t length = softmax.columns;
  const int64_t at_once = std::min(kRowsAtOnce, divide_up(kElementsAtOnce, length));
  for (int64_t first = 0; first < softmax.rows; first += at_once) {
    const int64_t rows = std::min(at_once, softmax.rows - first);
    const Tile out = softmax.out.from(first);
    std::array<float, kRowsAtOnce> largest;
    for (int64_t row = 0; row < rows; ++row) largest[row] = write_scores(softmax, first + row);
    if (softmax.log) {
      for (int64_t row = 0; row < rows; ++row) write_log_softmax(out.row<float>(row), length, largest[row]);
      continue;
    }
    std::array<float, kRowsAtOnce> totals;
    for (int64_t row = 0; row < rows; ++row)
      totals[row] = write_exponentials(out.row<float>(row), length, largest[row]);
    for (int64_t row = 0; row < rows; ++row) {
      divide_row(out.row<float>(row), length, totals[row]);
      if (softmax.zero_nan_rows && std::isnan(totals[row])) std::fill_n(out.row<float>(row), length, 0);
    }
  }
}

struct Moments {
  double mean = 0;
  double mean_square = 0;
};

HWY_INLINE Moments moments_about(float centre, const float* row, int64_t length) {
  Moments total;
  for_each_part(length, [&](int64_t start, int64_t end) GLOWPLUG_INLINE {
    Vector sum = splat(0);
    Vector squares = splat(0);
    for_each_stretch(start, end, [&](auto at) GLOWPLUG_INLINE {
      const auto distances = at.padded(sub(at.read(row), centre), 0);
      accumulate(sum, distances);
      accumulate(squares, mul(distances, distances));
    });
    total.mean += hn::ReduceSum(kFloats, sum);
    total.mean_square += hn::ReduceSum(kFloats, squares);
  });
  return {total.mean / static_cast<double>(length), total.mean_square / static_cast<double>(length)};
}

// The second pass also measures the error of the first, so a large mean costs no accuracy.
void normalize_floats(const ir::Normalize& how, Tile in, Tile out, int64_t rows, int64_t length) {
  for (int64_t row = 0; row < rows; ++row) {
    const float* x = in.row<float>(row);
    float* y = out.row<float>(row);
    const auto element = [&](auto at) GLOWPLUG_INLINE { return at.read(x); };
    const float centre = how.centred ? sum_of(length, element) / static_cast<double>(length) : 0;
    const Moments moments = moments_about(centre, x, length);
    const double correction = how.centred ? moments.mean : 0;
    const double variance = std::max(moments.mean_square - correction * correction, 0.0);
    const auto factor = static_cast<float>(1 / std::sqrt(variance + how.epsilon));
    const auto rest = static_cast<float>(correction);
    for_each_stretch(0, length,
                     [&](auto at) GLOWPLUG_INLINE { at.write(mul(sub(sub(element(at), centre), rest), factor), y); });
  }
}

}  // namespace
}  // namespace glowplug::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glowplug::cpu {
namespace {

void softmax_doubles(const SoftmaxRows& softmax) {
  for (int64_t row = 0; row < softmax.rows; ++row) {
    const std::span out(softmax.out.row<double>(row), softmax.columns);
    for (int64_t column = 0; column < softmax.columns; ++column) {
      const double bias = softmax.bias.data != nullptr ? softmax.bias.row<double>(row)[column] : 0;
      out[column] = bias == softmax.fill ? bias : softmax.scale * softmax.in.row<double>(row)[column] + bias;
    }
    const double largest = std::ranges::max(out);
    double total = 0;
    for (const double score : out) total += std::exp(score - largest);
    const double log_total = std::log(total);
    for (double& score : out) score = softmax.log ? score - largest - log_total : std::exp(score - largest) / total;
    if (softmax.zero_nan_rows && std::isnan(total)) std::ranges::fill(out, 0);
  }
}

void normalize_doubles(const ir::Normalize& how, Tile in, Tile out, int64_t rows, int64_t length) {
  for (int64_t row = 0; row < rows; ++row) {
    const std::span x(in.row<double>(row), length);
    const auto mean_of = [&](auto term) {
      double sum = 0;
      for (const double value : x) sum += term(value);
      return sum / static_cast<double>(length);
    };
    const double mean = how.centred ? mean_of([](double value) { return value; }) : 0;
    const double spread =
        std::sqrt(mean_of([&](double value) { return (value - mean) * (value - mean); }) + how.epsilon);
    std::ranges::transform(x, out.row<double>(row), [&](double value) { return (value - mean) / spread; });
  }
}

}  // namespace

HWY_EXPORT(softmax_floats);
void softmax_rows(DType type, const SoftmaxRows& softmax) {
  (type == DType::kFloat32 ? HWY_DYNAMIC_POINTER(softmax_floats) : softmax_doubles)(softmax);
}

HWY_EXPORT(normalize_floats);
void normalize_rows(DType type, const ir::Normalize& how, Tile in, Tile out, int64_t rows, int64_t columns) {
  (type == DType::kFloat32 ? HWY_DYNAMIC_POINTER(normalize_floats) : normalize_doubles)(how, in, out, rows, columns);
}

}  // namespace glowplug::cpu
#endif
