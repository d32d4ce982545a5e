#pragma once

#include <functional>
#include <limits>
#include <random>
#include <vector>

#include "ir/builder.h"

namespace glowplug::testing {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Writes all of a tensor's elements.
using Fill = std::function<void(const Tensor& tensor, std::mt19937& random)>;

Fill normal(double mean = 0, double deviation = 1);
Fill integers(int64_t lowest, int64_t highest);
Fill cycle(std::vector<double> values);
// Zeros, ones, ties, the type's limits, and its infinities and NaN.
Fill edge_values();
inline constexpr int64_t kEdgeValues = 29;

// A Builder whose inputs come with the way to fill them, and whose weights are seeded.
class CaseBuilder : public ir::Builder {
 public:
  CaseBuilder(Assumptions& assumptions, const Extents& sizes);

  const Dim& size(int which = 0) const { return sizes_.at(which); }
  ir::Value data(Shape shape, Fill fill = normal(), DType dtype = DType::kFloat32);
  ir::Value weights(Extents extents, const Fill& fill = normal(0, 0.25), DType dtype = DType::kFloat32);
  ir::Value with_scalar(ir::ElementOp op, ir::Value x, double value) { return map(op, {x, scalar(x->dtype, value)}); }
  ir::Value sum(ir::Value a, ir::Value b) { return map(ir::ElementOp::kAdd, {a, b}); }
  ir::Value relu(ir::Value x) { return with_scalar(ir::ElementOp::kMax, x, 0); }

  const std::vector<Fill>& fills() const { return fills_; }  // by port

 private:
  Shape sizes_;
  std::vector<Fill> fills_;
  std::mt19937 random_{1};  // NOLINT(cert-msc51-cpp)
};

}  // namespace glowplug::testing
