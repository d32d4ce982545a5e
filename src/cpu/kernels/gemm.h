#pragma once

#include "cpu/kernels/packing.h"
#include "cpu/loops/dots.h"
#include "cpu/tiles/epilogue.h"

namespace glowplug::cpu {

// A tensor this large may have left the cache, so its lines are asked for ahead of their use.
inline constexpr int64_t kStreamingBytes = 4 << 20;

// A batch of matrix products. The left operand's depth may be scattered, which makes it a convolution too.
struct GemmProblem {
  DType type = DType::kFloat32;  // of both operands
  Staging staging;

  Strided left;
  IndexSpace left_batches;
  IndexSpace left_rows;
  IndexSpace left_depth;

  Matrices right;
  const std::byte* packed = nullptr;  // if null, panels are packed from `unpacked` as they are needed
  Strided unpacked;

  // The axes of the region's domain. Batches are the outermost rows, or else groups of columns.
  Axes row_axes;
  int column_axis = 0;
  bool batches_are_columns = false;

  // Sets `type` and `unpacked`. If that needs a copy, the copy is contiguous on `column_axis_of_right`.
  void take_right(const ir::Schedule& schedule, const ir::Region& region, int column_axis_of_right, Planner& planner);
  // After take_right.
  void take_left(const Strided& operand, int depth_axis, Planner& planner, const Margins& margins = {});
};

// Whether a right operand is best read where it lies, as dot products with this many rows.
bool suits_dots(const Matrices& right, DType type, int64_t rows);

// Divides the products into blocks of rows by bands of columns, and long sums into chunks whose weights fit the cache.
class GemmTask final : public Task {
 public:
  GemmTask(GemmProblem problem, const ir::Region& region, Planner& planner);
  void run(const Context& context) const override;

 private:
  struct Chunk {
    int64_t start = 0;  // these two count rows of the panels
    int64_t depth = 0;
    std::vector<Segment> segments;
  };

  // How the right operand reaches the inner loop.
  enum class Route : uint8_t { kPacked, kPackedAsNeeded, kInPlace, kDots };

  Route choose_route() const;
  std::vector<Chunk> split_depth() const;
  void multiply(const Worker& worker, int64_t batch, int64_t first_row, int64_t first_column) const;
  Panels right_panels(const Worker& worker, int64_t batch, int64_t first_column, int64_t columns,
                      const Chunk& chunk) const;

  GemmProblem problem_;
  PanelLayout layout_;
  Route route_;
  Epilogue epilogue_;
  std::vector<Chunk> chunks_;
  bool weights_stay_;  // in the cache, from one block to the next
  int64_t band_columns_;
  int64_t block_rows_;
  bool worth_sharing_;
  int64_t row_offsets_;  // these three are places in a worker's scratch
  int64_t sums_;
  int64_t panels_;
};

// Cuts rows into blocks of about `most_rows`, and finer until the threads can share the items about evenly.
int64_t choose_block_rows(int64_t rows, int64_t most_rows, int64_t items_per_block, int64_t threads);

// Multiply-adds as passes over single elements, for Planner::threads_for.
inline double product_work(int64_t rows, int64_t columns, int64_t depth) {
  return static_cast<double>(rows + kTileRows) * static_cast<double>(columns) * static_cast<double>(depth + 1) / 4;
}

}  // namespace glowplug::cpu
