#include "support/case_builder.h"

#include <array>
#include <cstring>
#include <string>

namespace glowplug::testing {
namespace {

template <class Next>
void set_each(const Tensor& tensor, Next next) {
  const int64_t size = tensor.size();
  // Sub-byte elements are written into what is there.
  if (tensor.dtype() != DType::kString && size > 0) std::memset(tensor.data(), 0, tensor.bytes());
  for (int64_t index = 0; index < size; ++index) {
    const auto value = next(index);
    if (tensor.dtype() == DType::kString) {
      tensor.as<std::string>()[index] = "too long to be stored inline: " + std::to_string(value);
    } else if constexpr (std::is_integral_v<decltype(value)>) {
      tensor.set_integer(index, value);
    } else {
      tensor.set_float(index, value);
    }
  }
}

constexpr std::array<double, kEdgeValues> kFloatEdges = {0,
                                                         -0.0,
                                                         1,
                                                         -1,
                                                         0.5,
                                                         -0.5,
                                                         1.5,
                                                         2.5,
                                                         -2.5,
                                                         2,
                                                         3,
                                                         -3,
                                                         0.3,
                                                         -0.7,
                                                         0.999,
                                                         -5,
                                                         7.25,
                                                         -20,
                                                         88,
                                                         -100,
                                                         300,
                                                         1e-3,
                                                         1e-20,
                                                         -1e-8,
                                                         65e3,
                                                         1e30,
                                                         kInfinity,
                                                         -kInfinity,
                                                         std::numeric_limits<double>::quiet_NaN()};

int64_t integer_edge(int64_t index, int bits) {
  const auto lowest = static_cast<int64_t>(~uint64_t{0} << (bits - 1));
  const std::array<int64_t, kEdgeValues> edges = {0,
                                                  1,
                                                  -1,
                                                  2,
                                                  -2,
                                                  3,
                                                  -3,
                                                  5,
                                                  7,
                                                  -7,
                                                  8,
                                                  10,
                                                  31,
                                                  32,
                                                  63,
                                                  64,
                                                  100,
                                                  -100,
                                                  255,
                                                  256,
                                                  1000,
                                                  bits - 1,
                                                  bits,
                                                  lowest,
                                                  lowest + 1,
                                                  ~lowest,
                                                  (int64_t{1} << 31),
                                                  (int64_t{1} << 40) + 1,
                                                  (int64_t{1} << 53) + 1};
  return edges[index % kEdgeValues];
}

}  // namespace

Fill normal(double mean, double deviation) {
  return [=](const Tensor& tensor, std::mt19937& random) {
    std::normal_distribution<double> distribution(mean, deviation);
    set_each(tensor, [&](int64_t) { return distribution(random); });
  };
}

Fill integers(int64_t lowest, int64_t highest) {
  return [=](const Tensor& tensor, std::mt19937& random) {
    std::uniform_int_distribution<int64_t> distribution(lowest, highest);
    set_each(tensor, [&](int64_t) { return distribution(random); });
  };
}

Fill cycle(std::vector<double> values) {
  return [values = std::move(values)](const Tensor& tensor, std::mt19937&) {
    set_each(tensor, [&](int64_t index) { return values[index % values.size()]; });
  };
}

Fill edge_values() {
  return [](const Tensor& tensor, std::mt19937&) {
    if (is_float(tensor.dtype()))
      return set_each(tensor, [](int64_t index) { return kFloatEdges[index % kEdgeValues]; });
    set_each(tensor, [&](int64_t index) { return integer_edge(index, bits_of(tensor.dtype())); });
  };
}

CaseBuilder::CaseBuilder(Assumptions& assumptions, const Extents& sizes) : Builder(assumptions) {
  for (const int64_t size : sizes) sizes_.push_back(assumptions.new_size(size));
}

ir::Value CaseBuilder::data(Shape shape, Fill fill, DType dtype) {
  fills_.push_back(std::move(fill));
  return input(dtype, std::move(shape));
}

ir::Value CaseBuilder::weights(Extents extents, const Fill& fill, DType dtype) {
  Tensor tensor(dtype, std::move(extents));
  fill(tensor, random_);
  return constant(std::move(tensor));
}

}  // namespace glowplug::testing
