#include "cpu/kernels/gemm.h"

namespace glowplug::cpu {
namespace {

// A chunk of a panel, and the next as it arrives, stay in the second-level cache.
constexpr int64_t kChunkDepth = 512;
// Enough rows to hide the time that weights take to come from memory, and few enough for their sums to stay close.
constexpr int64_t kMostBlockRows = 44 * kTileRows;
constexpr int64_t kLeastBlockRows = 2 * kTileRows;

// Cuts rows finer until the threads can share the items about evenly.
int64_t choose_block_rows(int64_t rows, int64_t items_per_block, int64_t threads) {
  for (int64_t blocks = divide_up(std::max<int64_t>(rows, 1), kMostBlockRows);; ++blocks) {
    const int64_t block_rows = round_up(divide_up(std::max<int64_t>(rows, 1), blocks), kTileRows);
    const int64_t items = divide_up(rows, block_rows) * items_per_block;
    if (round_up(items, threads) * 9 <= items * 10 || block_rows <= kLeastBlockRows) return block_rows;
  }
}

}  // namespace

std::vector<GemmTask::Chunk> GemmTask::split_depth(const IndexSpace& depth) {
  const int64_t limit = even_part(depth.size(), kChunkDepth);
  std::vector<Chunk> chunks(1);
  for (int64_t k = 0; k < depth.size();) {
    if (chunks.back().depth == limit) chunks.push_back({.start = k});
    Chunk& chunk = chunks.back();
    const int64_t length = depth.step() == 1 ? std::min(limit - chunk.depth, depth.left_in_run(k)) : 1;
    chunk.segments.push_back({depth.offset(k), length});
    chunk.depth += length;
    k += length;
  }
  return chunks;
}

GemmTask::GemmTask(GemmProblem problem, const ir::Region& region, Planner& planner)
    : problem_(std::move(problem)),
      loop_(panel_loop(problem_.type)),
      layout_(loop_, problem_.type, problem_.left_depth.size(), problem_.right.columns),
      epilogue_(region, problem_.type, problem_.row_axes, problem_.column_axis, planner),
      chunks_(split_depth(problem_.left_depth)) {
  const int64_t batches = problem_.left_batches.size();
  const int64_t rows = problem_.left_rows.size();
  const int64_t threads =
      planner.threads_for(product_work(rows, batches * problem_.right.columns, problem_.left_depth.size()));
  worth_sharing_ = threads > 1;
  block_rows_ = choose_block_rows(rows, batches * layout_.panels(), threads);
  const int64_t row_bytes = layout_.width() * layout_.element_bytes();
  row_offsets_ = planner.reserve_for_worker(block_rows_ * static_cast<int64_t>(sizeof(int64_t)));
  sums_ = planner.reserve_for_worker(block_rows_ * row_bytes);
  panel_ = planner.reserve_for_worker(problem_.packed == nullptr ? chunks_.front().depth * row_bytes : 0);
}

void GemmTask::run(const Context& context) const {
  problem_.staging.run(context);
  const int64_t panels = layout_.panels();
  const int64_t blocks = divide_up(problem_.left_rows.size(), block_rows_);
  context.shared_if(worth_sharing_)
      .for_each(problem_.left_batches.size() * blocks * panels, [&](int64_t item, const Worker& worker) {
        multiply(worker, item / panels / blocks, item / panels % blocks * block_rows_, item % panels);
      });
}

Tile GemmTask::right_panel(const Worker& worker, int64_t batch, int64_t panel, const Chunk& chunk) const {
  if (problem_.packed != nullptr)
    return layout_.panel_in(problem_.packed + batch * layout_.bytes(), panel).from(chunk.start);
  const Matrices& right = problem_.right;
  const int64_t bytes = layout_.element_bytes();
  const int64_t columns = layout_.columns_in(panel);
  std::byte* first =
      problem_.unpacked.data(worker, right.batches.offset(batch) + panel * layout_.width() * right.column_stride);
  const bool readable_in_place = right.column_stride == 1 && right.depth.is_one_run() && columns % loop_.lanes == 0;
  if (readable_in_place && problem_.left_rows.size() <= kLeastBlockRows) {
    return Tile{first, right.depth.step() * bytes}.from(chunk.start);
  }
  const Tile room{worker.scratch + panel_, layout_.pitch_of(panel)};
  pack_panel(right, first, chunk.start, chunk.depth, columns, bytes, room);
  return room;
}

void GemmTask::multiply(const Worker& worker, int64_t batch, int64_t first_row, int64_t panel) const {
  const int64_t rows = problem_.left_rows.size();
  Block block{first_row, std::min(block_rows_, rows - first_row), panel * layout_.width(), layout_.columns_in(panel)};
  if (problem_.batches_are_columns) {
    block.column += batch * problem_.right.columns;
  } else {
    block.row += batch * rows;
  }
  const std::span row_offsets(reinterpret_cast<int64_t*>(worker.scratch + row_offsets_), block.rows);
  problem_.left_rows.list_offsets(first_row, row_offsets);

  const Tile sums{worker.scratch + sums_, layout_.pitch_of(panel)};
  PanelProduct product{.left = problem_.left.data(worker, problem_.left_batches.offset(batch)),
                       .row_offsets = row_offsets,
                       .columns = block.columns,
                       .out = sums};
  for (const Chunk& chunk : chunks_) {
    product.segments = chunk.segments;
    product.right = right_panel(worker, batch, panel, chunk);
    product.prefetch_bytes = problem_.packed != nullptr ? chunk.depth * product.right.pitch : 0;
    if (&chunk == chunks_.data() + 1) product.finish.add(sums);
    if (&chunk == &chunks_.back()) {
      product.finish = epilogue_.finish(worker, block, product.finish);
      product.out = epilogue_.target(worker, block, sums);
    }
    loop_.multiply(product);
  }
  epilogue_.complete(worker, block, product.out);
}

}  // namespace glowplug::cpu
