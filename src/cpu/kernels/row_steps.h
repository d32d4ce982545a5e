#pragma once

#include "cpu/tiles/tile_code.h"

// The two programs around a Reduce, Scan, Softmax or Normalize.
namespace glowplug::cpu {

class RowSteps {
 public:
  RowSteps(const ir::Region& region, std::span<const int64_t> symbols);

  DType operand_type() const { return region_.steps[operand_].dtype; }
  // Kept axes are in memory order. So are the anchor's, of which there are several only where order does not matter.
  const Axes& kept_axes() const { return kept_; }
  const Axes& anchor_axes() const { return along_; }
  // How many elements lie along the kept axes that are closer in memory than any of the anchor's, and those axes.
  int64_t inner_kept_size() const;
  const Axes& inner_kept_axes() const { return inner_kept_; }
  // Whether those are enough to fill a vector. If so they can be the columns, with all other axes as the rows.
  bool is_side_by_side() const { return inner_kept_size() >= 8; }
  Axes outer_axes() const;
  int64_t anchor_size() const { return IndexSpace(domain_, along_, {}).size(); }

  ProgramSource before(DType type, Axes row_axes, Axes column_axes) const;
  ProgramSource after(DType type, Axes row_axes, Axes column_axes) const;

 private:
  const ir::Region& region_;
  Extents domain_;
  int anchor_;
  int operand_;
  Axes kept_;
  Axes along_;
  Axes inner_kept_;
};

}  // namespace glowplug::cpu
