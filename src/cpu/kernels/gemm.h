#pragma once

#include "cpu/kernels/blocking.h"
#include "cpu/kernels/borders.h"
#include "cpu/kernels/coded_panels.h"
#include "cpu/kernels/packing.h"
#include "cpu/loops/dots.h"
#include "cpu/tiles/epilogue.h"

namespace glowplug::cpu {

// A tensor this large may have left the cache, so its lines are asked for ahead of their use.
inline constexpr int64_t kStreamingBytes = 4 << 20;

// A batch of matrix products. The left operand's depth may be scattered, which makes it a convolution too.
struct GemmProblem {
  DType type = DType::kFloat32;  // of the panels
  Staging staging;

  Strided left;
  IndexSpace left_batches;
  IndexSpace left_rows;
  IndexSpace left_depth;
  std::optional<Borders> borders;

  Matrices right;
  // With neither of these, panels are packed from `unpacked` as they are needed.
  const std::byte* packed = nullptr;
  std::optional<CodedPanels> coded;
  Strided unpacked;

  ProductSizes sizes{};
  std::optional<Blocking> on_amx;

  // The axes of the region's domain. Batches are the outermost rows, or else groups of columns.
  Axes row_axes;
  int column_axis = 0;
  bool batches_are_columns = false;

  // Sets `unpacked`, and `type` unless the panels are packed. If that needs a copy, the copy is contiguous on
  // `column_axis_of_right`.
  void take_right(const ir::Schedule& schedule, const ir::Region& region, int column_axis_of_right, Planner& planner);
  // Once `right` is set. Sets `sizes` and `on_amx`, which decides the type that the left operand needs.
  void choose_loop(const ir::Region& region, const Planner& planner);
  // These two follow that.
  bool reads_in_place(const Strided& operand, int depth_axis) const;
  void take_left(const Strided& operand, int depth_axis, Planner& planner, const Margins& margins = {});

 private:
  DType left_type() const;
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
  enum class Route : uint8_t { kPacked, kPackedAsNeeded, kInPlace, kDots, kCoded, kDecodedAsNeeded };

  Route choose_route() const;
  bool copies_panels() const { return route_ == Route::kPackedAsNeeded || route_ == Route::kDecodedAsNeeded; }
  Blocking choose_blocking() const;
  ProductLoop choose_multiply() const;
  std::vector<Chunk> split_depth() const;
  void multiply(const Worker& worker, int64_t batch, int64_t first_row, int64_t first_column) const;
  Panels right_panels(const Worker& worker, int64_t batch, int64_t first_column, int64_t columns,
                      const Chunk& chunk) const;

  GemmProblem problem_;
  PanelLayout layout_;
  Route route_;
  Epilogue epilogue_;
  bool weights_stay_;  // in the cache, from one block to the next
  Blocking blocking_;
  std::vector<Chunk> chunks_;
  ProductLoop multiply_;
  int64_t row_offsets_;  // these four are places in a worker's scratch
  int64_t sums_;
  int64_t panels_;
  int64_t loop_scratch_;
};

}  // namespace glowplug::cpu
