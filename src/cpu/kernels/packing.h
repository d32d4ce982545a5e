#pragma once

#include <functional>
#include <optional>

#include "cpu/kernels/kernel.h"
#include "cpu/kernels/staging.h"
#include "cpu/loops/elements.h"
#include "cpu/loops/panel.h"

// The right operands of products, rearranged so that the inner loop reads them front to back.
namespace glowplug::cpu {

// A batch of matrices within a tensor. Strides and offsets are in elements.
struct Matrices {
  IndexSpace batches;
  IndexSpace depth;
  int64_t columns = 0;
  int64_t column_stride = 0;
  int64_t bundle = 1;  // rows that share a lane
  int64_t run = 1;     // each run of this many rows starts a new bundle

  int64_t packed_rows() const {
    return bundle == 1 || run == 0 ? depth.size() : depth.size() / run * divide_up(run, bundle);
  }
};

// Copies rows [first_row, first_row + rows) of the columns from `first` on to `out`, and zeroes the rest of each row.
void pack_panel(const Matrices& matrices, const std::byte* first, int64_t first_row, int64_t rows, int64_t columns,
                int64_t element_bytes, Tile out);

// A packed matrix is its panels, one after another. One of int8 then has a row that undoes kByteBias.
class PanelLayout {
 public:
  PanelLayout(DType type, int64_t depth, int64_t columns)
      : loop_(panel_loop(type)),
        width_(std::clamp(round_up(columns, loop_.lanes), loop_.lanes, loop_.width)),
        element_bytes_(static_cast<int64_t>(bytes_of(working_type(type)))),
        depth_(depth),
        columns_(columns),
        is_biased_(type == DType::kInt8) {}

  const PanelLoop& loop() const { return loop_; }
  int64_t width() const { return width_; }
  int64_t element_bytes() const { return element_bytes_; }
  int64_t bytes() const { return (depth_ + (is_biased_ ? 1 : 0)) * row_bytes(); }
  // From a column that starts a panel.
  Panels panels_in(const std::byte* packed, int64_t column = 0) const {
    const int64_t pitch = width_ * element_bytes_;
    return {{const_cast<std::byte*>(packed) + column * depth_ * element_bytes_, pitch}, depth_ * pitch};
  }
  Finish first_addends(const std::byte* packed, int64_t column) const {
    Finish finish;
    if (is_biased_) finish.add({const_cast<std::byte*>(packed) + depth_ * row_bytes() + column * element_bytes_});
    return finish;
  }

  // Packs the part of a matrix whose first column is at `first`, from row `first_row` on, which is 0 for bundles.
  void pack(const Matrices& matrices, const std::byte* first, std::byte* packed, int64_t first_row = 0) const;

 private:
  int64_t row_bytes() const { return round_up(columns_, width_) * element_bytes_; }
  void pack_bundles(const Matrices& matrices, const std::byte* first, std::byte* packed) const;

  PanelLoop loop_;
  int64_t width_;
  int64_t element_bytes_;
  int64_t depth_;
  int64_t columns_;
  bool is_biased_;
};

// The second operand of a region, if it is a constant that is the same at all sizes. It is seen as cast to `type`.
class ConstantOperand {
 public:
  static std::optional<ConstantOperand> find(const KernelSource& source, DType type);

  ir::Value constant() const { return constant_; }
  const Strided& view() const { return view_; }
  bool has_small_bytes() const;  // of int8; see kLargestSmallByte
  // The store's copy in `layout`. The first time, fill(the operand's first element in the type, target) makes it.
  const std::byte* packed(Extents layout, int64_t bytes,
                          const std::function<void(const std::byte*, std::byte*)>& fill) const;

 private:
  ConstantOperand(WeightStore& store, ir::Value constant, Strided view)
      : store_(&store), constant_(constant), view_(std::move(view)) {}

  WeightStore* store_;
  ir::Value constant_;
  Strided view_;
};

// The type in which the operands of a Product or Convolution are multiplied, and the same if the second is a constant.
DType panel_type(const ir::Node& anchor);
DType packed_type(const KernelSource& source);

// The end of the name of a tactic that packs these weights.
std::string packed_tactic(const ConstantOperand& weights);

// The first number of a layout.
enum Packing : int64_t { kProductPanels, kFilterPanels, kDepthwiseTaps, kWinogradPanels, kCodedPanels, kSmallBytes };

// All the matrices, packed one after another.
const std::byte* packed_panels(const ConstantOperand& operand, const Matrices& matrices, Packing packing);

}  // namespace glowplug::cpu
