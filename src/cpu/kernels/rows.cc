#include "cpu/loops/rows.h"

#include <algorithm>

#include "cpu/kernels/kernel.h"
#include "cpu/kernels/row_steps.h"
#include "cpu/loops/elements.h"
#include "cpu/tiles/tile_program.h"

namespace glowplug::cpu {
namespace {

constexpr int64_t kRowBlockElements = 2 * TileProgram::kTileElements;
// Rows that lie across memory are transposed in, and this many make use of each cache line.
constexpr int64_t kTransposedRows = 16;

// Gathers a few whole rows, runs the anchor's loop on them, and passes them on.
class RowsTask final : public Task {
 public:
  RowsTask(const ir::Schedule& /*schedule*/, const ir::Region& region, Planner& planner)
      : RowsTask(*region.anchor, RowSteps(region, planner.symbols()), planner) {}

  void run(const Context& context) const override {
    const int64_t rows = before_.columns() > 0 ? before_.rows() : 0;
    context.for_each(divide_up(rows, part_rows_), [&](int64_t part, const Worker& worker) {
      const int64_t end = std::min(rows, (part + 1) * part_rows_);
      for (int64_t row = part * part_rows_; row < end; row += block_rows_)
        run_rows(worker, row, std::min(block_rows_, end - row));
    });
  }

 private:
  RowsTask(const ir::Node& anchor, const RowSteps& steps, Planner& planner)
      : anchor_(anchor),
        type_(working_type(steps.operand_type())),
        before_(steps.before(type_, steps.kept_axes(), steps.anchor_axes()), planner),
        after_(anchor.is<ir::Reduce>() ? steps.after(DType::kInt64, {}, steps.kept_axes())
                                       : steps.after(type_, steps.kept_axes(), steps.anchor_axes()),
               planner),
        pitch_(before_.columns() * tile_bytes_of(type_)) {
    const int64_t rows = std::max<int64_t>(before_.rows(), 1);
    part_rows_ = divide_up(rows, planner.parts_for(before_.work() + after_.work()));
    const int64_t least_rows = std::min(steps.inner_kept_size(), kTransposedRows);
    block_rows_ = std::clamp<int64_t>(std::max(kRowBlockElements / std::max<int64_t>(before_.columns(), 1), least_rows),
                                      1, part_rows_);
    room_ = planner.reserve_for_worker(block_rows_ * pitch_);
    extremes_ = planner.reserve_for_worker(anchor.is<ir::Reduce>() ? block_rows_ * tile_bytes_of(DType::kInt64) : 0);
  }

  void run_rows(const Worker& worker, int64_t first, int64_t rows) const {
    const int64_t columns = before_.columns();
    const Block block{first, rows, 0, columns};
    const Tile room{worker.scratch + room_, pitch_};
    const Tile in = before_.evaluate(worker, block, room);
    if (const auto* reduce = anchor_.as<ir::Reduce>()) {
      const Tile positions{worker.scratch + extremes_, sizeof(int64_t)};
      find_extremes(type_, reduce->reduction, in, positions, rows, columns);
      return after_.run(worker, {0, 1, first, rows}, positions);
    }
    const Tile out = after_.home_of_given(worker, block, room);
    if (const auto* softmax = anchor_.as<ir::Softmax>()) {
      softmax_rows(type_, {.in = in, .out = out, .rows = rows, .columns = columns, .log = softmax->log});
    } else if (const auto* normalize = anchor_.as<ir::Normalize>()) {
      normalize_rows(type_, *normalize, in, out, rows, columns);
    } else {
      scan_rows(type_, anchor_.as<ir::Scan>()->combine, in, out, rows, columns);
    }
    after_.run(worker, block, out);
  }

  const ir::Node& anchor_;
  DType type_;
  TileProgram before_;
  TileProgram after_;
  int64_t pitch_;
  int64_t part_rows_;
  int64_t block_rows_;
  int64_t room_;
  int64_t extremes_;
};

}  // namespace

Kernel compile_rows(const KernelSource& source) { return kernel_of<RowsTask>("whole rows", source); }

}  // namespace glowplug::cpu
