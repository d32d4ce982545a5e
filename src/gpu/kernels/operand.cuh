// The operand of a product, convolution or window, seen as a matrix. A generated Operand gives:
//   Stored, kVector     the element in memory, and how many along K are contiguous and aligned
//   kUnbroken           how many, up to 128, are contiguous and in one tap; 0 if all are
//   data(p)
//   row(p, at), tap(p, k)   Sites whose sum locates an element
//   kSpatial, extent(p, axis)   the axes on which that sum can fall outside the input
#pragma once

#include "memory.cuh"

template <int kSpatial>
struct Site {
  Index offset;
  Index on[kSpatial + 1];
};

template <class Operand, class Params, class Site>
DEVICE bool is_inside(const Params& p, const Site& row, const Site& tap) {
  bool inside = true;
  UNROLL for (int axis = 0; axis < Operand::kSpatial; ++axis) {
    inside &= Position(row.on[axis] + tap.on[axis]) < Operand::extent(p, axis);
  }
  return inside;
}
