#include <algorithm>
#include <cstring>

#include "cpu/kernels/kernel.h"
#include "cpu/kernels/row_steps.h"
#include "cpu/loops/elements.h"
#include "cpu/tiles/tile_program.h"

namespace glowplug::cpu {
namespace {

constexpr int64_t kMostScansAtOnce = 2 * TileProgram::kTileElements;

// Scans that lie side by side in memory, each step of which is one elementwise operation.
class ScanTask final : public Task {
 public:
  ScanTask(ir::Combine combine, const RowSteps& steps, Planner& planner)
      : type_(working_type(steps.operand_type())),
        combine_(element_loop(combine == ir::Combine::kSum ? ir::ElementOp::kAdd : ir::ElementOp::kMul, type_)),
        before_(steps.before(type_, steps.outer_axes(), steps.inner_kept_axes()), planner),
        after_(steps.after(type_, steps.outer_axes(), steps.inner_kept_axes()), planner),
        length_(steps.anchor_size()),
        block_columns_(even_part(before_.columns(), kMostScansAtOnce)),
        block_rows_(2 * TileProgram::kTileElements / block_columns_),
        pitch_(block_columns_ * tile_bytes_of(type_)),
        worth_sharing_(planner.threads_for(before_.work() + after_.work()) > 1),
        room_(planner.reserve_for_worker(block_rows_ * pitch_)),
        carried_(planner.reserve_for_worker(pitch_)) {}

  void run(const Context& context) const override {
    const int64_t across = divide_up(before_.columns(), block_columns_);
    const int64_t items = before_.rows() / std::max<int64_t>(length_, 1) * across;
    context.shared_if(worth_sharing_).for_each(items, [&](int64_t item, const Worker& worker) {
      const int64_t column = item % across * block_columns_;
      for (int64_t start = 0; start < length_; start += block_rows_) {
        const Block block{item / across * length_ + start, std::min(block_rows_, length_ - start), column,
                          std::min(block_columns_, before_.columns() - column)};
        scan(worker, block, start == 0);
      }
    });
  }

 private:
  void scan(const Worker& worker, const Block& block, bool is_first) const {
    const int64_t bytes = block.columns * tile_bytes_of(type_);
    const Tile room{worker.scratch + room_, pitch_};
    const Tile in = before_.evaluate(worker, block, room);
    const Tile out = after_.home_of_given(worker, block, room);
    Tile total{worker.scratch + carried_};
    for (int64_t row = 0; row < block.rows; total = out.from(row++)) {
      const std::array operands = {total, in.from(row)};
      if (is_first && row == 0) {
        std::memmove(out.data, in.data, bytes);
      } else {
        combine_(operands.data(), out.from(row), 1, block.columns);
      }
    }
    std::memcpy(worker.scratch + carried_, total.data, bytes);
    after_.run(worker, block, out);
  }

  DType type_;
  ElementLoop combine_;
  TileProgram before_;
  TileProgram after_;
  int64_t length_;
  int64_t block_columns_;
  int64_t block_rows_;
  int64_t pitch_;
  bool worth_sharing_;
  int64_t room_;  // these two are places in a worker's scratch
  int64_t carried_;
};

}  // namespace

Kernel compile_scan(const KernelSource& source) {
  const auto plan = [&region = source.region,
                     by_rows = compile_rows(source).plan](Planner& planner) -> std::unique_ptr<Task> {
    const RowSteps steps(region, planner.symbols());
    if (!steps.is_side_by_side()) return by_rows(planner);
    return std::make_unique<ScanTask>(region.anchor->as<ir::Scan>()->combine, steps, planner);
  };
  return {"running totals", plan};
}

}  // namespace glowplug::cpu
