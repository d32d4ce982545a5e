#include "cpu/kernels/gemm.h"

#include "cpu/loops/coded.h"

namespace glowplug::cpu {
namespace {

// Wide rows that are read in place come from memory a few at a time, each as a stream of its own.
constexpr int64_t kStreamedRows = 16;
// The matrix unit is quick enough to wait even for the third-level cache.
constexpr int64_t kAmxStreamingBytes = 1 << 20;

}  // namespace

void GemmProblem::take_right(const ir::Schedule& schedule, const ir::Region& region, int column_axis_of_right,
                             Planner& planner) {
  if (packed == nullptr) type = panel_type(*region.anchor);
  unpacked = {schedule, region.operands[1], planner.symbols()};
  if (packed == nullptr && !coded) unpacked = staging.stage(unpacked, type, column_axis_of_right, planner);
  unpacked.dtype = type;
}

void GemmProblem::choose_loop(const ir::Region& region, const Planner& planner) {
  const int64_t batches = right.batches.size();
  const int64_t results = element_count(evaluate(region.domain, planner.symbols()));
  const int64_t rows = results / std::max<int64_t>(batches * right.columns, 1);
  sizes = {batches, rows, right.columns, right.packed_rows(),
           planner.threads_for(product_work(rows, batches * right.columns, right.depth.size()))};
  if (coded && rows <= kMostCodedRows) return;
  if (const auto loop = amx_loop(type, region.may_round); loop && !suits_dots(right, type, rows)) {
    on_amx = amx_blocking(sizes, *loop);
  }
}

// The matrix unit's loop rounds as it copies.
DType GemmProblem::left_type() const { return on_amx && type == DType::kBfloat16 ? DType::kFloat32 : type; }

bool GemmProblem::reads_in_place(const Strided& operand, int depth_axis) const {
  const bool needs_runs = on_amx || rows_in_lane(type) > 1;
  const bool is_scattered = operand.extents[depth_axis] > 1 && operand.strides[depth_axis] != 1;
  return operand.dtype == left_type() && !(needs_runs && is_scattered);
}

void GemmProblem::take_left(const Strided& operand, int depth_axis, Planner& planner, const Margins& margins) {
  left = reads_in_place(operand, depth_axis) && margins.are_empty()
             ? operand
             : staging.copy(operand, left_type(), depth_axis, planner, margins);
}

bool suits_dots(const Matrices& right, DType type, int64_t rows) {
  return type == DType::kFloat32 && right.depth.is_one_run() && right.depth.step() == 1 &&
         right.depth.size() >= kLeastDotDepth &&
         (rows <= kMostDotRows || has_few_columns(right.columns, right.depth.size()));
}

GemmTask::Route GemmTask::choose_route() const {
  const Matrices& right = problem_.right;
  const int64_t rows = problem_.left_rows.size();
  if (problem_.packed != nullptr) return Route::kPacked;
  if (problem_.coded) {
    const bool is_thin = rows <= kMostCodedRows && problem_.left_depth.step() == 1;
    return is_thin ? Route::kCoded : Route::kDecodedAsNeeded;
  }
  if (suits_dots(right, problem_.type, rows)) return Route::kDots;
  const bool readable = right.bundle == 1 && right.column_stride == 1 && right.depth.is_one_run() &&
                        right.columns % layout_.loop().lanes == 0;
  return readable && rows <= kLeastBlockRows ? Route::kInPlace : Route::kPackedAsNeeded;
}

Blocking GemmTask::choose_blocking() const {
  Blocking blocking =
      problem_.on_amx ? *problem_.on_amx : vector_blocking(problem_.sizes, !copies_panels(), weights_stay_);
  const bool bundles_now = route_ == Route::kPackedAsNeeded && problem_.right.bundle > 1;
  if (route_ == Route::kDots || route_ == Route::kCoded || bundles_now)
    blocking.chunk_depth = std::max<int64_t>(problem_.sizes.depth, 1);
  if (problem_.coded) blocking.chunk_depth = round_up(blocking.chunk_depth, problem_.coded->coding.in_word());
  return blocking;
}

ProductLoop GemmTask::choose_multiply() const {
  if (blocking_.amx) return blocking_.amx->multiply;
  if (route_ == Route::kCoded) return multiply_coded;
  return route_ == Route::kDots ? multiply_by_dots : layout_.loop().multiply;
}

std::vector<GemmTask::Chunk> GemmTask::split_depth() const {
  const IndexSpace& depth = problem_.left_depth;
  const int64_t run = problem_.right.run;
  const int64_t per_row = problem_.right.bundle;
  const bool streams_rows = route_ == Route::kInPlace && problem_.right.columns > kBandColumns;
  const int64_t limit = streams_rows ? kStreamedRows : blocking_.chunk_depth;
  std::vector<Chunk> chunks(1);
  for (int64_t k = 0; k < depth.size();) {
    if (chunks.back().depth == limit) chunks.push_back({.start = chunks.back().start + limit});
    Chunk& chunk = chunks.back();
    int64_t length = depth.step() == 1 ? std::min((limit - chunk.depth) * per_row, depth.left_in_run(k)) : 1;
    if (run % per_row != 0 || problem_.borders) length = std::min(length, run - k % run);
    chunk.segments.push_back({depth.offset(k), length, problem_.borders ? k / run * blocking_.block_rows : 0});
    chunk.depth += divide_up(length, per_row);
    k += length;
  }
  return chunks;
}

GemmTask::GemmTask(GemmProblem problem, const ir::Region& region, Planner& planner)
    : problem_(std::move(problem)),
      layout_(problem_.type, problem_.right.packed_rows(), problem_.right.columns),
      route_(choose_route()),
      epilogue_(region, working_type(problem_.type), problem_.row_axes, problem_.column_axis, planner,
                /*finishes_integers=*/true),
      weights_stay_(route_ == Route::kPacked && layout_.bytes() <= kStayingBytes),
      blocking_(choose_blocking()),
      chunks_(split_depth()),
      multiply_(choose_multiply()) {
  const auto& [rows, columns, depth, amx] = blocking_;
  const int64_t lists = problem_.borders ? problem_.borders->taps() : 1;
  row_offsets_ = planner.reserve_for_worker(lists * rows * static_cast<int64_t>(sizeof(int64_t)));
  sums_ = planner.reserve_for_worker(rows * odd_pitch(columns * layout_.element_bytes()));
  panels_ = planner.reserve_for_worker(
      copies_panels() ? PanelLayout(problem_.type, depth, round_up(columns, layout_.width())).bytes() : 0);
  loop_scratch_ = planner.reserve_for_worker(amx ? amx->scratch_bytes(rows, depth) : 0);
}

void GemmTask::run(const Context& context) const {
  problem_.staging.run(context);
  const int64_t bands = divide_up(problem_.right.columns, blocking_.band_columns);
  const int64_t blocks = divide_up(problem_.left_rows.size(), blocking_.block_rows);
  context.shared_if(problem_.sizes.threads > 1)
      .for_each(problem_.left_batches.size() * blocks * bands, [&](int64_t item, const Worker& worker) {
        multiply(worker, item / bands / blocks, item / bands % blocks * blocking_.block_rows,
                 item % bands * blocking_.band_columns);
      });
}

Panels GemmTask::right_panels(const Worker& worker, int64_t batch, int64_t first_column, int64_t columns,
                              const Chunk& chunk) const {
  if (problem_.packed != nullptr) {
    return layout_.panels_in(problem_.packed + batch * layout_.bytes(), first_column).from(chunk.start);
  }
  if (problem_.coded) {
    const Panels coded = problem_.coded->panels.from(0, first_column / layout_.width());
    if (route_ == Route::kCoded) return coded;
    const Panels decoded = PanelLayout(problem_.type, chunk.depth, layout_.width()).panels_in(worker.scratch + panels_);
    decode_panels(problem_.coded->coding, coded, chunk.start, chunk.depth, columns, decoded);
    return decoded;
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
  Block block{first_row, std::min(blocking_.block_rows, rows - first_row), first_column,
              std::min(blocking_.band_columns, problem_.right.columns - first_column)};
  if (problem_.batches_are_columns) {
    block.column += batch * problem_.right.columns;
  } else {
    block.row += batch * rows;
  }
  const std::span row_offsets(reinterpret_cast<int64_t*>(worker.scratch + row_offsets_), block.rows);
  problem_.left_rows.list_offsets(first_row, row_offsets);

  const int64_t row_bytes = block.columns * layout_.element_bytes();
  const Tile sums{worker.scratch + sums_, block.columns > 2 * kBandColumns ? odd_pitch(row_bytes) : row_bytes};
  PanelProduct product{.left = problem_.left.data(worker, problem_.left_batches.offset(batch)),
                       .row_offsets = row_offsets,
                       .columns = block.columns,
                       .out = sums,
                       .scratch = worker.scratch + loop_scratch_,
                       .coding = problem_.coded ? &problem_.coded->coding : nullptr};
  if (problem_.borders) {
    problem_.borders->list_offsets(product.left, first_row, block.rows, row_offsets.data(), blocking_.block_rows);
    product.zeros = problem_.borders->zeros();
  }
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
      product.streams = rows * problem_.right.columns * layout_.element_bytes() >=
                        (blocking_.amx ? kAmxStreamingBytes : kStreamingBytes);
    }
    multiply_(product);
  }
  epilogue_.complete(worker, block, product.out);
}

}  // namespace glowplug::cpu
