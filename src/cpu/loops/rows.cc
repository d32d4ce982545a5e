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

HWY_INLINE Vector padded(Vector value, int64_t count, float padding) {
  return count >= kLanes ? value : hn::IfThenElse(hn::FirstN(kFloats, count), value, splat(padding));
}

// Calls visit(start, length) on parts of a row that are short enough to sum in fp32.
template <class Visit>
HWY_INLINE void for_each_part(int64_t length, const Visit& visit) {
  constexpr int64_t kPart = 64 * kLanes;
  for (int64_t start = 0; start < length; start += kPart) visit(start, std::min(kPart, length - start));
}

// The sum of term(index, count) over the vectors of a row.
template <class Term>
HWY_INLINE double sum_of(int64_t length, const Term& term) {
  double total = 0;
  for_each_part(length, [&](int64_t start, int64_t part) GLOWPLUG_INLINE {
    Vector sum = splat(0);
    for_each_vector(part, [&](int64_t at, int64_t count)
                              GLOWPLUG_INLINE { sum = hn::Add(sum, padded(term(start + at, count), count, 0)); });
    total += hn::ReduceSum(kFloats, sum);
  });
  return total;
}

// Writes the row's scores and gives the largest. A NaN may be missed here: it reaches the sum.
HWY_INLINE float write_scores(const SoftmaxRows& softmax, int64_t row) {
  const float* in = softmax.in.row<float>(row);
  const float* bias = softmax.bias.data != nullptr ? softmax.bias.row<float>(row) : nullptr;
  float* out = softmax.out.row<float>(row);
  const Vector scale = splat(static_cast<float>(softmax.scale));
  Vector largest = splat(-kInfinity);
  for_each_vector(softmax.columns, [&](int64_t at, int64_t count) GLOWPLUG_INLINE {
    const Vector score = hn::MulAdd(load(in + at, count), scale, bias != nullptr ? load(bias + at, count) : splat(0));
    store(score, out + at, count);
    largest = hn::Max(largest, padded(score, count, -kInfinity));
  });
  return hn::ReduceMax(kFloats, largest);
}

HWY_INLINE double write_exponentials(float* row, int64_t length, float largest) {
  return sum_of(length, [&](int64_t at, int64_t count) GLOWPLUG_INLINE {
    const Vector weight = exp_of_small(hn::Sub(load(row + at, count), splat(largest)));
    store(weight, row + at, count);
    return weight;
  });
}

HWY_INLINE void write_log_softmax(float* row, int64_t length, float largest) {
  const auto shifted = [&](int64_t at, int64_t count)
                           GLOWPLUG_INLINE { return hn::Sub(load(row + at, count), splat(largest)); };
  const double total =
      sum_of(length, [&](int64_t at, int64_t count) GLOWPLUG_INLINE { return exp_of_small(shifted(at, count)); });
  const Vector offset = splat(static_cast<float>(std::log(total)));
  for_each_vector(length, [&](int64_t at, int64_t count)
                              GLOWPLUG_INLINE { store(hn::Sub(shifted(at, count), offset), row + at, count); });
}

HWY_INLINE void divide_row(float* row, int64_t length, float total) {
  const Vector factor = splat(1 / total);
  for_each_vector(length, [&](int64_t at, int64_t count)
                              GLOWPLUG_INLINE { store(hn::Mul(load(row + at, count), factor), row + at, count); });
}

// Each pass ends in a slow reduction. Taking it over several rows lets those overlap.
constexpr int64_t kRowsAtOnce = 4;

void softmax_floats(const SoftmaxRows& softmax) {
  const int64_t length = softmax.columns;
  for (int64_t first = 0; first < softmax.rows; first += kRowsAtOnce) {
    const int64_t rows = std::min(kRowsAtOnce, softmax.rows - first);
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
  for_each_part(length, [&](int64_t start, int64_t part) GLOWPLUG_INLINE {
    Vector sum = splat(0);
    Vector squares = splat(0);
    for_each_vector(part, [&](int64_t at, int64_t count) GLOWPLUG_INLINE {
      const Vector distance = padded(hn::Sub(load(row + start + at, count), splat(centre)), count, 0);
      sum = hn::Add(sum, distance);
      squares = hn::MulAdd(distance, distance, squares);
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
    const auto element = [&](int64_t at, int64_t count) GLOWPLUG_INLINE { return load(x + at, count); };
    const float centre = how.centred ? sum_of(length, element) / static_cast<double>(length) : 0;
    const Moments moments = moments_about(centre, x, length);
    const double correction = how.centred ? moments.mean : 0;
    const double variance = std::max(moments.mean_square - correction * correction, 0.0);
    const Vector factor = splat(static_cast<float>(1 / std::sqrt(variance + how.epsilon)));
    const Vector rest = splat(static_cast<float>(correction));
    for_each_vector(length, [&](int64_t at, int64_t count) GLOWPLUG_INLINE {
      store(hn::Mul(hn::Sub(hn::Sub(element(at, count), splat(centre)), rest), factor), y + at, count);
    });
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
      out[column] = softmax.scale * softmax.in.row<double>(row)[column] + bias;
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
