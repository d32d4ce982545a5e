#include "cpu/kernels/gemm.h"

namespace glowplug::cpu {
namespace {

// A chunk of a panel, and the next as it arrives, stay in the second-level cache.
constexpr int64_t kChunkDepth = 512;
// Enough rows to hide the time that weights take to come from memory, and few enough for their sums to stay close.
constexpr int64_t kMostBlockRows = 44 * kTileRows;
constexpr int64_t kLeastBlockRows = 2 * kTileRows;
// Weights up to this size stay in the second-level cache. Blocks then have whole rows, which stream well, and so few
// that their sums stay in the first.
constexpr int64_t kStayingBytes = 160 << 10;
constexpr int64_t kWholeRowsElements = 6144;
// Wide rows that are read in place come from memory a few at a time, each as a stream of its own.
constexpr int64_t kStreamedRows = 16;
constexpr int64_t kWidestBand = 1024;
constexpr int64_t kLeastDotDepth = 16;

}  // namespace

int64_t choose_block_rows(int64_t rows, int64_t most_rows, int64_t items_per_block, int64_t threads) {
  for (int64_t blocks = divide_up(std::max<int64_t>(rows, 1), most_rows);; ++blocks) {
    const int64_t block_rows = round_up(divide_up(std::max<int64_t>(rows, 1), blocks), kTileRows);
    const int64_t items = divide_up(rows, block_rows) * items_per_block;
    if (round_up(items, threads) * 9 <= items * 10 || block_rows <= kLeastBlockRows) return block_rows;
  }
}

void GemmProblem::take_right(const ir::Schedule& schedule, const ir::Region& region, int column_axis_of_right,
                             Planner& planner) {
  type = packed != nullptr ? packed_type(*region.anchor) : working_type(region.anchor->dtype);
  unpacked = {schedule, region.operands[1], planner.symbols()};
  if (packed == nullptr) unpacked = staging.stage(unpacked, type, column_axis_of_right, planner);
  unpacked.dtype = type;
}

void GemmProblem::take_left(const Strided& operand, int depth_axis, Planner& planner, const Margins& margins) {
  const bool splits_bundles =
      rows_in_lane(type) > 1 && operand.extents[depth_axis] > 1 && operand.strides[depth_axis] != 1;
  left = splits_bundles ? staging.copy(operand, type, depth_axis, planner, margins)
                        : staging.stage(operand, type, depth_axis, planner, margins);
}

bool suits_dots(const Matrices& right, DType type, int64_t rows) {
  return type == DType::kFloat32 && right.depth.is_one_run() && right.depth.step() == 1 &&
         right.depth.size() >= kLeastDotDepth && (rows <= kMostDotRows || right.columns <= kMostDotColumns);
}

GemmTask::Route GemmTask::choose_route() const {
  const Matrices& right = problem_.right;
  const int64_t rows = problem_.left_rows.size();
  if (problem_.packed != nullptr) return Route::kPacked;
  if (suits_dots(right, problem_.type, rows)) return Route::kDots;
  const bool readable =
      right.column_stride == 1 && right.depth.is_one_run() && right.columns % layout_.loop().lanes == 0;
  return readable && rows <= kLeastBlockRows ? Route::kInPlace : Route::kPackedAsNeeded;
}

std::vector<GemmTask::Chunk> GemmTask::split_depth() const {
  const IndexSpace& depth = problem_.left_depth;
  const int64_t run = problem_.right.run;
  const int64_t per_row = problem_.right.bundle;
  const bool streams_rows = route_ == Route::kInPlace && problem_.right.columns > kBandColumns;
  const int64_t most = streams_rows ? kStreamedRows : (route_ == Route::kDots ? depth.size() : kChunkDepth);
  const int64_t limit = even_part(problem_.right.packed_rows(), most);
  std::vector<Chunk> chunks(1);
  for (int64_t k = 0; k < depth.size();) {
    if (chunks.back().depth == limit) chunks.push_back({.start = chunks.back().start + limit});
    Chunk& chunk = chunks.back();
    int64_t length = depth.step() == 1 ? std::min((limit - chunk.depth) * per_row, depth.left_in_run(k)) : 1;
    if (run % per_row != 0) length = std::min(length, run - k % run);
    chunk.segments.push_back({depth.offset(k), length});
    chunk.depth += divide_up(length, per_row);
    k += length;
  }
  return chunks;
}

GemmTask::GemmTask(GemmProblem problem, const ir::Region& region, Planner& planner)
    : problem_(std::move(problem)),
      layout_(problem_.type, problem_.right.packed_rows(), problem_.right.columns),
      route_(choose_route()),
      epilogue_(region, working_type(problem_.type), problem_.row_axes, problem_.column_axis, planner),
      chunks_(split_depth()) {
  const int64_t batches = problem_.left_batches.size();
  const int64_t rows = problem_.left_rows.size();
  const int64_t threads =
      planner.threads_for(product_work(rows, batches * problem_.right.columns, problem_.left_depth.size()));
  worth_sharing_ = threads > 1;
  const int64_t columns = std::max<int64_t>(problem_.right.columns, 1);
  weights_stay_ = layout_.bytes() <= kStayingBytes;
  const bool whole_rows = weights_stay_ && problem_.packed != nullptr && rows >= threads * 2 * kLeastBlockRows;
  // With few rows, a narrow band is too little work for an item.
  const int64_t widest = route_ == Route::kPackedAsNeeded || rows > kLeastBlockRows
                             ? kBandColumns
                             : round_up(even_part(divide_up(columns, threads), kWidestBand), kBandColumns);
  band_columns_ = whole_rows ? columns : std::min(columns, widest);
  const int64_t most_rows =
      whole_rows ? std::clamp(kWholeRowsElements / columns, 2 * kLeastBlockRows, kMostBlockRows) : kMostBlockRows;
  block_rows_ = choose_block_rows(rows, most_rows, batches * divide_up(columns, band_columns_), threads);
  row_offsets_ = planner.reserve_for_worker(block_rows_ * static_cast<int64_t>(sizeof(int64_t)));
  sums_ = planner.reserve_for_worker(block_rows_ * band_columns_ * layout_.element_bytes());
  panels_ = planner.reserve_for_worker(
      route_ == Route::kPackedAsNeeded ? PanelLayout(problem_.type, chunks_.front().depth, band_columns_).bytes() : 0);
}

void GemmTask::run(const Context& context) const {
  problem_.staging.run(context);
  const int64_t bands = divide_up(problem_.right.columns, band_columns_);
  const int64_t blocks = divide_up(problem_.left_rows.size(), block_rows_);
  context.shared_if(worth_sharing_)
      .for_each(problem_.left_batches.size() * blocks * bands, [&](int64_t item, const Worker& worker) {
        multiply(worker, item / bands / blocks, item / bands % blocks * block_rows_, item % bands * band_columns_);
      });
}

Panels GemmTask::right_panels(const Worker& worker, int64_t batch, int64_t first_column, int64_t columns,
                              const Chunk& chunk) const {
  if (problem_.packed != nullptr) {
    return layout_.panels_in(problem_.packed + batch * layout_.bytes(), first_column).from(chunk.start);
  }
  const Matrices& right = problem_.right;
  const int64_t bytes = layout_.element_bytes();
  std::byte* first = problem_.unpacked.data(worker, right.batches.offset(batch) + first_column * right.column_stride);
  if (route_ == Route::kDots) return {{first, right.column_stride * bytes}};
  if (route_ == Route::kInPlace)
    return Panels{{first, right.depth.step() * bytes}, layout_.loop().width * bytes}.from(chunk.start);
  const PanelLayout part(problem_.type, chunk.depth, columns);
  part.pack(right, first, worker.scratch + panels_, chunk.start);
  return part.panels_in(worker.scratch + panels_);
}

void GemmTask::multiply(const Worker& worker, int64_t batch, int64_t first_row, int64_t first_column) const {
  const int64_t rows = problem_.left_rows.size();
  Block block{first_row, std::min(block_rows_, rows - first_row), first_column,
              std::min(band_columns_, problem_.right.columns - first_column)};
  if (problem_.batches_are_columns) {
    block.column += batch * problem_.right.columns;
  } else {
    block.row += batch * rows;
  }
  const std::span row_offsets(reinterpret_cast<int64_t*>(worker.scratch + row_offsets_), block.rows);
  problem_.left_rows.list_offsets(first_row, row_offsets);

  const Tile sums{worker.scratch + sums_, block.columns * layout_.element_bytes()};
  PanelProduct product{.left = problem_.left.data(worker, problem_.left_batches.offset(batch)),
                       .row_offsets = row_offsets,
                       .columns = block.columns,
                       .out = sums};
  if (problem_.packed != nullptr)
    product.finish = layout_.first_addends(problem_.packed + batch * layout_.bytes(), first_column);
  for (const Chunk& chunk : chunks_) {
    product.segments = chunk.segments;
    product.right = right_panels(worker, batch, first_column, block.columns, chunk);
    if (problem_.packed != nullptr && (!weights_stay_ || first_row == 0)) {
      const int64_t last_panel = &chunk == &chunks_.back() ? (block.columns - 1) / layout_.width() : 0;
      product.next = product.right.from(chunk.depth, last_panel).first.data;
    }
    if (&chunk == chunks_.data() + 1) product.finish = {.addends = {sums}, .addend_count = 1};
    if (&chunk == &chunks_.back()) {
      product.finish = epilogue_.finish(worker, block, product.finish);
      product.out = epilogue_.target(worker, block, sums);
      product.streams = rows * problem_.right.columns * layout_.element_bytes() >= kStreamingBytes;
    }
    (route_ == Route::kDots ? multiply_by_dots : layout_.loop().multiply)(product);
  }
  epilogue_.complete(worker, block, product.out);
}

}  // namespace glowplug::cpu
