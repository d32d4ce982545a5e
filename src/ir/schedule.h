#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ir/graph.h"

// A graph after layout and fusion: buffers, and the regions that read and write them. Each region is one kernel.
namespace glowplug::ir {

struct Buffer {
  enum class Role : uint8_t { kInput, kOutput, kConstant, kTemporary };
  Role role = Role::kTemporary;
  DType dtype = DType::kFloat32;
  Dim size;                  // in elements
  int port = -1;             // of an input or an output
  Value constant = nullptr;  // evaluate_constant() gives a constant's data
};

// The element for index i is at offset + sum(i[axis] * strides[axis]). A stride may be zero or negative, and is the
// constant 0 on an axis whose size is the constant 1.
struct Access {
  int buffer = -1;
  Dim offset;
  Shape strides;
  bool operator==(const Access&) const = default;
};

// Neighbouring axes that step through memory as one.
struct Run {
  Dim size;
  Dim stride;
};
std::vector<Run> runs_from_innermost(const Shape& strides, const Shape& shape);

// A coordinate that comes from data: it wraps if negative, is checked against `extent`, and adds index * stride.
struct Lookup {
  Dim stride;
  Dim extent;
};

inline constexpr int kMomentSpan = 32;

// One instruction of a region, run at each index of the domain. `arguments` are positions of earlier steps.
struct Step {
  enum class Kind : uint8_t {
    kLoad,     // reads `access`; with lookups, the arguments are their indices
    kLiteral,  // `literal`, which has one element
    kIndex,    // the position that `access` (of no buffer) gives, as an int64
    kApply,    // `op` on the arguments
    kAnchor,   // the result of the region's anchor
    kStore,    // writes arguments[0] to `access`; any further arguments are the indices of lookups
    // Only after a Product, and only under ScheduleRules::fold_norms. `access` leads to the moments of a whole row.
    kStoreMoments,      // writes the sum and the sum of squares of arguments[0], for each kMomentSpan columns
    kMean,              // of the row, for the Normalize in `node`
    kInverseDeviation,  // likewise
  };
  Kind kind = Kind::kLoad;
  DType dtype = DType::kFloat32;  // under reduced precision a load or store converts from or to its buffer's type
  std::vector<int> arguments;
  ElementOp op = ElementOp::kCast;
  Access access;
  std::vector<Lookup> lookups;
  Tensor literal;
  Value node = nullptr;  // what a load or store with lookups came from, for its error

  bool reads() const { return kind == Kind::kLoad || kind == Kind::kMean || kind == Kind::kInverseDeviation; }
  bool writes() const { return kind == Kind::kStore || kind == Kind::kStoreMoments; }
};

// A whole tensor that an anchor reads in its own pattern.
struct Operand {
  Access access;
  Shape shape;

  // Whether it is the same elements at all sizes, apart from repeats along the leading `batch_axes`.
  bool is_fixed(int batch_axes) const;
};

// Elementwise steps around at most one other primitive, the anchor. By anchor:
//   none
//       The steps run over `domain`.
//   Product, Convolution, Window, Attention
//       `operands` are the anchor's and `domain` is its shape. steps[0] is the kAnchor; the rest are the epilogue.
//   Reduce, Scan, Softmax, Normalize
//       `domain` is the shape of the anchor's operand, which the steps before the kAnchor compute as its argument (they
//       may also store). Steps after it never use those before it. After a Reduce they run once for each result, and
//       their strides are 0 on the reduced axes.
//   Scatter
//       `domain` is the shape of the updates. There is no kAnchor: the one store has lookups, and combines with what
//       an earlier region left in its buffer.
//   One that stands_alone()
//       `operands` are the anchor's, and row-major. The only steps are the kAnchor and its row-major store.
// A region never reads what it writes, and no two indices of another store reach the same element.
struct Region {
  Value anchor = nullptr;
  std::vector<Operand> operands;
  Shape domain;
  std::vector<Step> steps;
  Origins origins;
  bool may_round = false;  // only under ScheduleRules::rounds_products

  std::vector<int> buffers_read() const;
  std::vector<int> buffers_written() const;
  std::string summary() const;  // "product+add+gelu"
};

struct Schedule {
  std::shared_ptr<const Graph> graph;    // owns every Value here but the derived constants
  std::vector<Buffer> buffers;           // every port has one; inputs and outputs are row-major, and distinct
  std::vector<Region> regions;           // in an order that runs; several may write parts of one buffer
  std::shared_ptr<const Graph> derived;  // owns the constants that passes made after layout
};

std::string to_string(const Schedule& schedule);

}  // namespace glowplug::ir
