// The primitives that add up many elements for each result.
#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/interpreter/arithmetic.h"
#include "ir/interpreter/compute.h"

namespace glowplug::ir::interpreter {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <class T>
T extreme_value(DType type, bool highest) {
  if constexpr (std::is_same_v<T, double>) {
    return highest ? kInfinity : -kInfinity;
  } else {
    const Integer count = Integer{1} << (type == DType::kBool ? 1 : bits_of(type));
    const Integer lowest = is_signed(type) ? -count / 2 : 0;
    return highest ? lowest + count - 1 : lowest;
  }
}

template <class T>
T fold(ElementOp op, DType type, T total, const std::vector<T>& values) {
  for (const T value : values) total = apply(op, type, total, value);
  return total;
}

template <class T>
T position_of_extreme(ElementOp op, DType type, const std::vector<T>& values) {
  const T extreme = fold(op, type, values.at(0), values);
  const auto matches = [&](T value) { return value == extreme || std::isnan(static_cast<double>(value)); };
  return std::ranges::find_if(values, matches) - values.begin();
}

template <class T>
T reduced(Reduction reduction, DType type, const std::vector<T>& values) {
  using enum ElementOp;
  switch (reduction) {
    case Reduction::kSum: return fold<T>(kAdd, type, 0, values);
    case Reduction::kMean: return apply(kDiv, type, fold<T>(kAdd, type, 0, values), static_cast<T>(values.size()));
    case Reduction::kProduct: return fold<T>(kMul, type, 1, values);
    case Reduction::kMin: return fold(kMin, type, extreme_value<T>(type, true), values);
    case Reduction::kMax: return fold(kMax, type, extreme_value<T>(type, false), values);
    case Reduction::kArgMin: return position_of_extreme(kMin, type, values);
    case Reduction::kArgMax: break;
  }
  return position_of_extreme(kMax, type, values);
}

// A row holds the elements of the first operand that differ only on `axes`. `change` either edits a row in place or,
// in a Reduce, leaves one element in it.
template <class T, class Change>
void transform_rows(const Work& work, const std::vector<int>& axes, Change change) {
  const std::vector<T> x = read_all<T>(work.operands[0]);
  const Extents strides = strides_of(work.operands[0].extents());
  const Extents result_strides = strides_of(work.result.extents());
  Extents outer = work.operands[0].extents();
  Extents inner(outer.size(), 1);
  for (const int axis : axes) std::swap(outer[axis], inner[axis]);
  Extents offsets;
  for_each_index(inner, [&](const Extents& index) { offsets.push_back(offset_of(index, strides)); });

  std::vector<T> result(work.result.size());
  for_each_index(outer, [&](const Extents& index) {
    const int64_t first = offset_of(index, strides);
    std::vector<T> row(offsets.size());
    for (size_t i = 0; i < row.size(); ++i) row[i] = x[first + offsets[i]];
    change(row);
    const int64_t target = offset_of(index, result_strides);
    for (size_t i = 0; i < row.size(); ++i) result[target + (i == 0 ? 0 : offsets[i])] = row[i];
  });
  write(work.result, 0, result);
}

void softmax_in_place(std::vector<double>& row, bool log) {
  const double largest = reduced(Reduction::kMax, DType::kFloat64, row);
  double sum = 0;
  for (const double x : row) sum += std::exp(x - largest);
  for (double& x : row) x = log ? x - largest - std::log(sum) : std::exp(x - largest) / sum;
}

void normalize_in_place(std::vector<double>& row, const Normalize& how) {
  const double mean = how.centred ? reduced(Reduction::kMean, DType::kFloat64, row) : 0;
  double squares = 0;
  for (const double x : row) squares += (x - mean) * (x - mean);
  const double deviation = std::sqrt(squares / static_cast<double>(row.size()) + how.epsilon);
  for (double& x : row) x = (x - mean) / deviation;
}

double multiply_add(double a, double b, double sum) { return sum + a * b; }
Integer multiply_add(Integer a, Integer b, Integer sum) { return sum + apply(ElementOp::kMul, DType::kInt64, a, b); }

template <class T>
void run_product(const Work& work) {
  const std::vector<T> a = read_all<T>(work.operands[0]);
  const int64_t rows = work.result.extents().rbegin()[1];
  const int64_t columns = work.result.extents().back();
  const int64_t depth = work.operands[0].extents().back();
  std::vector<T> c(work.result.size(), 0);
  std::vector<T> right(columns);
  for (int64_t first = 0; first < std::ssize(c) / columns; first += rows) {
    for (int64_t k = 0; k < depth; ++k) {
      read(work.operands[1], (first / rows * depth + k) * columns, right);
      for (int64_t row = first; row < first + rows; ++row) {
        const T left = a[row * depth + k];
        T* sums = &c[row * columns];
        for (int64_t column = 0; column < columns; ++column)
          sums[column] = multiply_add(left, right[column], sums[column]);
      }
    }
  }
  write(work.result, 0, c);
}

struct Tap {
  int64_t in_kernel;
  int64_t in_image;
};

// For each spatial position of the result, the taps of its window that lie inside the input.
std::vector<std::vector<Tap>> windows(const Work& work, const Sliding& sliding, const Extents& kernel) {
  const Extents image(work.operands[0].extents().begin() + 2, work.operands[0].extents().end());
  const Extents pads = evaluate(sliding.pads, work.symbols);
  std::vector<std::vector<Tap>> all;
  for_each_index({work.result.extents().begin() + 2, work.result.extents().end()}, [&](const Extents& position) {
    all.emplace_back();
    for_each_index(kernel, [&](const Extents& index) {
      Tap tap{0, 0};
      for (size_t axis = 0; axis < image.size(); ++axis) {
        const int64_t at = position[axis] * sliding.strides[axis] + index[axis] * sliding.dilations[axis] - pads[axis];
        if (at < 0 || at >= image[axis]) return;
        tap = {tap.in_kernel * kernel[axis] + index[axis], tap.in_image * image[axis] + at};
      }
      all.back().push_back(tap);
    });
  });
  return all;
}

template <class T>
void run_convolution(const Convolution& convolution, const Work& work) {
  const std::vector<T> x = read_all<T>(work.operands[0]);
  const std::vector<T> weights = read_all<T>(work.operands[1]);
  const Extents& filters = work.operands[1].extents();
  const Extents x_strides = strides_of(work.operands[0].extents());
  const Extents weight_strides = strides_of(filters);
  const auto all = windows(work, convolution.sliding, {filters.begin() + 2, filters.end()});
  std::vector<T> result;
  for_each_index({work.result.extents()[0], filters[0]}, [&](const Extents& index) {
    const int64_t filter = index[1];
    const int64_t first_channel = filter / (filters[0] / convolution.groups) * filters[1];
    for (const std::vector<Tap>& taps : all) {
      T sum = 0;
      for (int64_t channel = 0; channel < filters[1]; ++channel) {
        const int64_t image = index[0] * x_strides[0] + (first_channel + channel) * x_strides[1];
        const int64_t kernel = filter * weight_strides[0] + channel * weight_strides[1];
        for (const Tap& tap : taps) sum = multiply_add(x[image + tap.in_image], weights[kernel + tap.in_kernel], sum);
      }
      result.push_back(sum);
    }
  });
  write(work.result, 0, result);
}

template <class T>
void run_window(const Window& window, const Work& work) {
  const std::vector<T> x = read_all<T>(work.operands[0]);
  const int64_t image_size = strides_of(work.operands[0].extents())[1];
  const auto all = windows(work, window.sliding, window.kernel);
  std::vector<T> result;
  std::vector<T> values;
  for (int64_t image = 0; image < work.result.extents()[0] * work.result.extents()[1]; ++image) {
    for (const std::vector<Tap>& taps : all) {
      values.clear();
      for (const Tap& tap : taps) values.push_back(x[image * image_size + tap.in_image]);
      result.push_back(reduced(window.reduction, work.node.dtype, values));
    }
  }
  write(work.result, 0, result);
}

}  // namespace

void run(const Reduce& reduce, const Work& work) {
  const DType type = work.operands[0].dtype();
  with_number(type, [&]<class T>(T) {
    transform_rows<T>(work, reduce.axes, [&](std::vector<T>& row) { row = {reduced(reduce.reduction, type, row)}; });
  });
}

void run(const Scan& scan, const Work& work) {
  with_number(work.node.dtype, [&]<class T>(T) {
    transform_rows<T>(work, {scan.axis}, [&](std::vector<T>& row) {
      for (size_t i = 1; i < row.size(); ++i) row[i] = apply(op_of(scan.combine), work.node.dtype, row[i - 1], row[i]);
    });
  });
}

void run(const Softmax& softmax, const Work& work) {
  transform_rows<double>(work, {softmax.axis}, [&](std::vector<double>& row) { softmax_in_place(row, softmax.log); });
}

void run(const Normalize& normalize, const Work& work) {
  transform_rows<double>(work, normalize.axes, [&](std::vector<double>& row) { normalize_in_place(row, normalize); });
}

void run(const Product& /*product*/, const Work& work) {
  with_number(work.node.dtype, [&]<class T>(T) { run_product<T>(work); });
}

void run(const Convolution& convolution, const Work& work) {
  with_number(work.node.dtype, [&]<class T>(T) { run_convolution<T>(convolution, work); });
}

void run(const Window& window, const Work& work) {
  with_number(work.node.dtype, [&]<class T>(T) { run_window<T>(window, work); });
}

void run(const Attention& attention, const Work& work) {
  const auto q = read_all<double>(work.operands[0]);
  const auto k = read_all<double>(work.operands[1]);
  const auto v = read_all<double>(work.operands[2]);
  const auto bias = attention.has_bias ? read_all<double>(work.operands[3]) : std::vector<double>();
  const Extents& extents = work.result.extents();
  const int64_t groups = work.operands[1].extents()[1];
  const int64_t keys = work.operands[1].extents()[2];
  const int64_t depth = work.operands[1].extents()[3];
  const int64_t width = extents[3];
  const int64_t offset = attention.causal_offset ? attention.causal_offset->evaluate(work.symbols) : keys;

  std::vector<double> result(work.result.size(), 0);
  std::vector<double> weights(keys);
  int64_t query = 0;
  for_each_index({extents[0], extents[1], extents[2]}, [&](const Extents& index) {
    const int64_t first_key = (index[0] * groups + index[1] / (extents[1] / groups)) * keys;
    for (int64_t n = 0; n < keys; ++n) {
      double dot = 0;
      for (int64_t d = 0; d < depth; ++d) dot += q[query * depth + d] * k[(first_key + n) * depth + d];
      const double addend = attention.has_bias ? bias[query * keys + n] : 0;
      const double score = addend == attention.fill ? addend : attention.scale * dot + addend;
      weights[n] = n - index[2] <= offset ? score : -kInfinity;
    }
    softmax_in_place(weights, false);
    for (int64_t n = 0; n < keys; ++n) {
      const double weight = attention.zero_nan_weights && std::isnan(weights[n]) ? 0 : weights[n];
      for (int64_t e = 0; e < width; ++e) result[query * width + e] += weight * v[(first_key + n) * width + e];
    }
    ++query;
  });
  write(work.result, 0, result);
}

}  // namespace glowplug::ir::interpreter
