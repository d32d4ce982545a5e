#include <algorithm>
#include <cstring>
#include <limits>

#include "cpu/kernels/kernel.h"
#include "cpu/kernels/row_steps.h"
#include "cpu/loops/elements.h"
#include "cpu/loops/folds.h"
#include "cpu/loops/with_type.h"
#include "cpu/tiles/tile_program.h"

// Sums and their kin, as trees of elementwise operations: pairwise, so long sums stay accurate.
namespace glowplug::cpu {
namespace {

using ir::Reduction;

constexpr int64_t kBlockElements = 4 * TileProgram::kTileElements;
// Results that lie side by side in memory are reduced together.
constexpr int64_t kMostSideBySide = 256;
constexpr int64_t kLongRun = 64;

ir::ElementOp element_op_of(Reduction reduction) {
  switch (reduction) {
    case Reduction::kProduct: return ir::ElementOp::kMul;
    case Reduction::kMin: return ir::ElementOp::kMin;
    case Reduction::kMax: return ir::ElementOp::kMax;
    default: return ir::ElementOp::kAdd;
  }
}

DType total_type(Reduction reduction, DType operand) {
  const DType type = working_type(operand);
  return reduction == Reduction::kMean && type == DType::kInt32 ? DType::kInt64 : type;
}

// The result over no elements.
Tensor identity(Reduction reduction, DType operand) {
  Tensor value(total_type(reduction, operand), {1});
  const bool is_extreme = reduction == Reduction::kMin || reduction == Reduction::kMax;
  if (!is_extreme) {
    value.set_integer(0, reduction == Reduction::kProduct ? 1 : 0);
  } else if (is_float(operand)) {
    value.set_float(0, (reduction == Reduction::kMin ? 1 : -1) * std::numeric_limits<double>::infinity());
  } else {
    const int64_t lowest =
        is_signed(operand) ? wrap_integer(operand, static_cast<int64_t>(uint64_t{1} << (bits_of(operand) - 1))) : 0;
    value.set_integer(0, reduction == Reduction::kMax ? lowest : wrap_integer(operand, ~lowest));
  }
  return value;
}

// Each result's elements come in chunks. The chunks' totals are kept, and a second pass folds them.
class ReductionTask final : public Task {
 public:
  ReductionTask(const ir::Schedule& /*schedule*/, const ir::Region& region, Planner& planner)
      : ReductionTask(region.anchor->as<ir::Reduce>()->reduction, RowSteps(region, planner.symbols()), planner) {}

  void run(const Context& context) const override {
    const int64_t blocks = divide_up(results_, lane_) * blocks_in_lane_;
    in_parts(context, blocks * chunks_, [&](int64_t item, const Worker& worker) {
      // In memory order, as the kernel before is likely to have shared its work.
      const int64_t across = side_by_side_ ? blocks_in_lane_ : 1;
      const Block results = result_block(item / (chunks_ * across) * across + item % across);
      fold_chunk(worker, results, item / across % chunks_);
      if (chunks_ == 1) deliver(worker, results);
    });
    if (chunks_ > 1)
      in_parts(context, blocks, [&](int64_t item, const Worker& worker) { deliver(worker, result_block(item)); });
  }

 private:
  ReductionTask(Reduction reduction, const RowSteps& steps, Planner& planner)
      : reduction_(reduction),
        type_(total_type(reduction, steps.operand_type())),
        bytes_(tile_bytes_of(type_)),
        combine_(element_loop(element_op_of(reduction), type_)),
        identity_(identity(reduction, steps.operand_type())),
        side_by_side_(steps.is_side_by_side()),
        before_(side_by_side_ ? steps.before(type_, steps.outer_axes(), steps.inner_kept_axes())
                              : steps.before(type_, steps.kept_axes(), steps.anchor_axes()),
                planner),
        after_(steps.after(type_, {}, steps.kept_axes()), planner),
        results_(after_.columns()),
        length_(steps.anchor_size()),
        lane_(std::max<int64_t>(side_by_side_ ? before_.columns() : results_, 1)),
        parts_(planner.parts_for(before_.work())) {
    if (side_by_side_) {
      block_results_ = std::min(lane_, kMostSideBySide);
      chunk_length_ = even_part(length_, kBlockElements / block_results_);
    } else {
      // A chunk within one run can be read where it lies.
      const int64_t run = before_.column_run();
      chunk_length_ = std::clamp<int64_t>(run >= kLongRun ? run : length_, 1, kBlockElements);
      block_results_ = std::min(lane_, kBlockElements / chunk_length_);
    }
    blocks_in_lane_ = divide_up(lane_, block_results_);
    chunks_ = std::max<int64_t>(divide_up(length_, chunk_length_), 1);
    room_ = planner.reserve_for_worker(kBlockElements * bytes_);
    totals_buffer_ = planner.shared_buffer();
    totals_ = planner.reserve_shared(chunks_ * results_ * bytes_);
  }

  template <class Body>
  void in_parts(const Context& context, int64_t count, const Body& body) const {
    const int64_t parts = std::min(parts_, count);
    context.for_each(parts, [&](int64_t part, const Worker& worker) {
      for (int64_t item = count * part / parts; item < count * (part + 1) / parts; ++item) body(item, worker);
    });
  }

  // Columns of the second program.
  Block result_block(int64_t index) const {
    const int64_t within = index % blocks_in_lane_ * block_results_;
    return {0, 1, index / blocks_in_lane_ * lane_ + within, std::min(block_results_, lane_ - within)};
  }

  // A row for each chunk.
  Tile totals_of(const Worker& worker, const Block& results) const {
    return {worker.buffers[totals_buffer_] + totals_ + results.column * bytes_, results_ * bytes_};
  }

  void combine(Tile a, Tile b, Tile out, int64_t rows, int64_t columns) const {
    const std::array operands = {a, b};
    combine_(operands.data(), out, rows, columns);
  }

  // These fold a tile until one row or column is left. `in` may be `room`, and is otherwise left as it is.
  Tile fold_rows(Tile in, Tile room, int64_t rows, int64_t columns) const {
    for (; type_ == DType::kFloat32 && rows >= 8; rows /= 8, in = room) {
      fold_float_rows(reduction_, in, room, rows / 8, columns);
      for (int64_t left = rows / 8 * 8; left < rows; ++left) combine(room, in.from(left), room, 1, columns);
    }
    for (; rows > 1; rows /= 2, in = room) {
      combine(in, in.from(rows / 2), room, rows / 2, columns);
      if (rows % 2 != 0) combine(room, in.from(rows - 1), room, 1, columns);
    }
    return in;
  }

  Tile fold_columns(Tile in, Tile room, int64_t rows, int64_t columns) const {
    if (type_ == DType::kFloat32) {
      fold_floats(reduction_, in, room, rows, columns);
      return room;
    }
    for (; columns > 1; columns /= 2, in = room) {
      combine(in, in.from(0, columns / 2 * bytes_), room, rows, columns / 2);
      if (columns % 2 != 0) combine(room, in.from(0, (columns - 1) * bytes_), room, rows, 1);
    }
    return in;
  }

  Grid chunk_totals(const Worker& worker, const Block& results, int64_t chunk) const {
    if (length_ == 0) return {static_cast<std::byte*>(identity_.data()), 0, 0};
    const int64_t start = chunk * chunk_length_;
    const int64_t count = std::min(chunk_length_, length_ - start);
    const Block block =
        side_by_side_ ? Block{results.column / lane_ * length_ + start, count, results.column % lane_, results.columns}
                      : Block{results.column, results.columns, start, count};
    const Tile room{worker.scratch + room_, block.columns * bytes_};
    const Tile in = before_.evaluate(worker, block, room);
    if (side_by_side_) return {fold_rows(in, room, block.rows, block.columns).data, 0, bytes_};
    const Tile column = fold_columns(in, room, block.rows, block.columns);
    return {column.data, 0, column.pitch};
  }

  void fold_chunk(const Worker& worker, const Block& results, int64_t chunk) const {
    const Grid target{totals_of(worker, results).from(chunk).data, 0, bytes_};
    copy_grid(chunk_totals(worker, results, chunk), target, 1, results.columns, bytes_);
  }

  void deliver(const Worker& worker, const Block& results) const {
    const Tile totals = totals_of(worker, results);
    fold_rows(totals, totals, chunks_, results.columns);
    if (reduction_ == Reduction::kMean) {
      with_working_type(type_, [&]<class T>(T) {
        if (length_ == 0 && !is_float(type_)) return;
        for (T& total : std::span(totals.row<T>(0), results.columns)) total /= static_cast<T>(length_);
      });
    }
    after_.run(worker, results, totals);
  }

  Reduction reduction_;
  DType type_;
  int64_t bytes_;
  ElementLoop combine_;
  Tensor identity_;
  bool side_by_side_;
  TileProgram before_;
  TileProgram after_;
  int64_t results_;
  int64_t length_;  // the elements of each result
  int64_t lane_;    // the results that a block can be cut from
  int64_t parts_;
  int64_t block_results_;
  int64_t blocks_in_lane_;
  int64_t chunk_length_;
  int64_t chunks_;
  int64_t room_;
  int totals_buffer_;
  int64_t totals_;
};

}  // namespace

Kernel compile_reduction(const KernelSource& source) { return kernel_of<ReductionTask>("pairwise", source); }

}  // namespace glowplug::cpu
