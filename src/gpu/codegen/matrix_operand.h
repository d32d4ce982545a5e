#pragma once

#include "gpu/codegen/frame.h"

namespace glowplug::gpu {

// An operand seen as a matrix: an element's address is a part that depends on the place in the result, plus a part
// that depends on the position along the depth that is summed over. See kernels/operand.cuh.
struct MatrixOperand {
  // An input axis on which a sliding window can stick out: the coordinate's two parts, and its limit.
  struct Bound {
    ir::Access by_row;
    ir::Access by_depth;
    Dim extent;
  };
  Frame rows;
  ir::Access by_row;
  Frame depth;  // in its column group
  ir::Access by_depth;
  std::vector<Bound> bounds;

  // How many elements along the depth, up to `most`, can be copied at once.
  int vector(int most) const;
  // How many, up to 128, are contiguous and in one tap; 0 if all are.
  int unbroken() const;
  // The operand as one matrix with evenly spaced rows, if it is one.
  std::optional<MappedMatrix> as_matrix() const;
  void write(SourceWriter& writer, std::string_view name, int vector) const;
};

// The input of a convolution or window, for a result whose last axes are the spatial ones. The depth is the kernel's
// axes, then `channels`; only the strides along the result's channel axes are left for the caller to set.
MatrixOperand sliding_operand(const ir::Operand& input, const ir::Sliding& sliding, const Shape& kernel,
                              const Dim& channels, const Frame& result);

}  // namespace glowplug::gpu
