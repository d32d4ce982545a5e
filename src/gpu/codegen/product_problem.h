#pragma once

#include <optional>

#include "gpu/codegen/matrix_operand.h"

namespace glowplug::gpu {

// A product or a convolution as a batch of matrix products.
struct ProductProblem {
  ir::Region region;  // a convolution's channel axis is split into groups and their channels
  Frame frame;
  DType element = DType::kFloat32;
  MatrixOperand a;
  std::optional<MatrixOperand> b;       // unless it is packed
  std::optional<WeightRecipe> weights;  // if it is

  static ProductProblem of(const Job& job);
  Dim batches() const { return frame.count(frame.batch); }
  Dim rows() const { return frame.count(frame.row); }
  Dim columns() const { return frame.count(frame.column); }
  Dim depth() const { return element_count(a.depth.domain); }
};

}  // namespace glowplug::gpu
