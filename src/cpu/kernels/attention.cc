#include <cstring>
#include <numeric>
#include <utility>

#include "cpu/kernels/gemm.h"
#include "cpu/loops/elements.h"
#include "cpu/loops/rows.h"

namespace glowplug::cpu {
namespace {

enum Axis : uint8_t { kBatch, kHead, kToken, kFeature };

// The scores of a tile of queries stay in the first-level cache where they can.
constexpr int64_t kScoreElements = 4096;
constexpr int64_t kLeastTileQueries = 2 * kTileRows;
constexpr int64_t kMostTileQueries = 8 * kTileRows;
// The matrix unit copies the keys and values for each tile, so its tiles fill a part of the second level.
constexpr int64_t kAmxScoreElements = 96 << 10;
constexpr int64_t kMostAmxQueries = 8 * kAmxSide;
// So that a slow thread can be helped.
constexpr int64_t kMostPartQueries = 64 * kTileRows;

// The matrix unit's loop rounds as it copies, and few queries would not pay for a rounded copy of the keys.
DType operand_type(const ir::Region& region, std::span<const int64_t> symbols) {
  const DType type = working_type(region.anchor->dtype);
  const bool rounds = type == DType::kFloat32 && region.may_round && bf16_panel_loop() && !amx_loop(type, true) &&
                      region.domain[kToken].evaluate(symbols) > kLeastTileQueries;
  return rounds ? DType::kBfloat16 : type;
}

Matrices matrices_of(const Strided& tensor, Axis depth, Axis columns) {
  return {{},
          tensor.space({depth}),
          tensor.extents[columns],
          tensor.strides[columns],
          rows_in_lane(tensor.dtype),
          tensor.extents[depth]};
}

// Packs a head's keys and values once, and then takes its queries a tile at a time: scores, softmax, weighted sum.
class AttentionTask final : public Task {
 public:
  AttentionTask(const ir::Schedule& schedule, const ir::Region& region, Planner& planner)
      : how_(*region.anchor->as<ir::Attention>()),
        type_(working_type(region.anchor->dtype)),
        bytes_(tile_bytes_of(type_)),
        operand_type_(operand_type(region, planner.symbols())),
        operand_bytes_(tile_bytes_of(operand_type_)),
        loop_(panel_loop(operand_type_)),
        operands_(stage_operands(schedule, region, planner)),
        queries_(q().extents[kToken]),
        keys_(k().extents[kToken]),
        key_matrices_(matrices_of(k(), kFeature, kToken)),
        value_matrices_(matrices_of(v(), kToken, kFeature)),
        key_layout_(operand_type_, key_matrices_.packed_rows(), keys_),
        value_layout_(operand_type_, value_matrices_.packed_rows(), v().extents[kFeature]),
        epilogue_(region, type_, {kBatch, kHead, kToken}, kFeature, planner),
        causal_offset_(
            how_.causal_offset ? std::clamp(how_.causal_offset->evaluate(planner.symbols()), -queries_, keys_) : keys_),
        score_pitch_(odd_pitch(keys_ * bytes_)) {
    keys_in_place_ = suits_dots(key_matrices_, operand_type_, queries_);
    values_in_place_ = queries_ <= kLeastTileQueries && value_matrices_.columns % loop_.lanes == 0;
    const int64_t heads = std::max<int64_t>(q().extents[kBatch] * q().extents[kHead], 1);
    const int64_t threads =
        planner.threads_for(product_work(queries_, heads * keys_, q().extents[kFeature] + v().extents[kFeature]));
    worth_sharing_ = threads > 1;
    const int64_t parts = heads >= 4 * threads ? 1 : threads / std::gcd(heads, threads);
    part_queries_ = divide_up(std::max<int64_t>(queries_, 1), parts);
    part_queries_ = round_up(even_part(part_queries_, kMostPartQueries), kLeastTileQueries);
    tile_queries_ = std::clamp(kScoreElements / std::max<int64_t>(keys_, 1) / kTileRows * kTileRows, kLeastTileQueries,
                               kMostTileQueries);
    choose_loops(region, planner);
    packed_head_ = planner.reserve_for_worker(sizeof(int64_t));
    packed_keys_ = planner.reserve_for_worker(key_layout_.bytes());
    packed_values_ = planner.reserve_for_worker(value_layout_.bytes());
    scores_ = planner.reserve_for_worker(tile_queries_ * score_pitch_);
    weights_ = operand_type_ == type_ ? scores_ : planner.reserve_for_worker(tile_queries_ * score_pitch_);
    bias_ = planner.reserve_for_worker(how_.has_bias ? tile_queries_ * score_pitch_ : 0);
    room_ = planner.reserve_for_worker(tile_queries_ * v().extents[kFeature] * bytes_);
    for (int64_t row = 0; row < tile_queries_; ++row) {
      query_offsets_.push_back(row * q().strides[kToken]);
      weight_offsets_.push_back(row * score_pitch_ / operand_bytes_);
    }
  }

  void run(const Context& context) const override {
    staging_.run(context);
    const int64_t heads = q().extents[kHead];
    const int64_t parts = divide_up(queries_, part_queries_);
    const Context shared = context.shared_if(worth_sharing_);
    for (int thread = 0; thread < shared.threads(); ++thread) packed_head(shared.worker(thread)) = -1;
    shared.for_each(q().extents[kBatch] * heads * parts, [&](int64_t item, const Worker& worker) {
      const int64_t first = item % parts * part_queries_;
      run_part(worker, {item / parts / heads, item / parts % heads, first, std::min(part_queries_, queries_ - first)});
    });
  }

 private:
  struct Queries {
    int64_t batch;
    int64_t head;
    int64_t first;
    int64_t count;
  };

  const Strided& q() const { return operands_[0]; }
  const Strided& k() const { return operands_[1]; }
  const Strided& v() const { return operands_[2]; }

  std::vector<Strided> stage_operands(const ir::Schedule& schedule, const ir::Region& region, Planner& planner) {
    std::vector<Strided> operands;
    for (const ir::Operand& operand : region.operands) {
      const Strided given(schedule, operand, planner.symbols());
      // The loop on pairs needs the queries' features side by side.
      const bool is_bias = operands.size() == 3;
      operands.push_back(operand_type_ == type_ || is_bias
                             ? staging_.stage(given, type_, kFeature, planner)
                             : staging_.copy(given, operand_type_, kFeature, planner, {}));
    }
    return operands;
  }

  void choose_loops(const ir::Region& region, Planner& planner) {
    score_loop_ = keys_in_place_ ? multiply_by_dots : loop_.multiply;
    result_loop_ = loop_.multiply;
    const std::optional<AmxLoop> amx = amx_loop(type_, region.may_round);
    if (!amx || keys_in_place_ || keys_ == 0) return;
    const int64_t most = std::clamp(kAmxScoreElements / keys_ / kAmxSide * kAmxSide, kAmxSide, kMostAmxQueries);
    const int64_t rows = round_up(even_part(std::min(part_queries_, queries_), most), kAmxSide / 2);
    const int64_t features = q().extents[kFeature];
    if (!amx_blocking({1, std::min(rows, queries_), keys_, features, 1}, *amx)) return;
    tile_queries_ = rows;
    score_loop_ = amx->multiply;
    if (amx_blocking({1, rows, v().extents[kFeature], keys_, 1}, *amx)) result_loop_ = amx->multiply;
    loop_scratch_ = planner.reserve_for_worker(amx->scratch_bytes(rows, std::max(features, keys_)));
  }

  static std::byte* start_of(const Worker& worker, const Strided& tensor, const Queries& at) {
    return tensor.data(worker, at.batch * tensor.strides[kBatch] + at.head * tensor.strides[kHead] +
                                   at.first * tensor.strides[kToken]);
  }

  // The keys or values that serve these queries.
  Tile head_of(const Worker& worker, const Strided& tensor, const Queries& at) const {
    return {start_of(worker, tensor, {at.batch, key_head(at), 0, keys_}), tensor.strides[kToken] * operand_bytes_};
  }
  int64_t key_head(const Queries& at) const { return at.head / (q().extents[kHead] / k().extents[kHead]); }

  int64_t& packed_head(const Worker& worker) const {
    return *reinterpret_cast<int64_t*>(worker.scratch + packed_head_);
  }

  // A thread's next part often has the same keys and values.
  void pack_head(const Worker& worker, const Queries& part) const {
    const int64_t head = part.batch * k().extents[kHead] + key_head(part);
    if (std::exchange(packed_head(worker), head) == head) return;
    if (!keys_in_place_)
      key_layout_.pack(key_matrices_, head_of(worker, k(), part).data, worker.scratch + packed_keys_);
    if (!values_in_place_)
      value_layout_.pack(value_matrices_, head_of(worker, v(), part).data, worker.scratch + packed_values_);
  }

  int64_t visible_keys(int64_t query) const { return std::clamp<int64_t>(query + causal_offset_ + 1, 0, keys_); }

  void run_part(const Worker& worker, const Queries& part) const {
    pack_head(worker, part);
    const int64_t end = part.first + part.count;
    for (int64_t first = part.first; first < end; first += tile_queries_) {
      const Queries tile{part.batch, part.head, first, std::min(tile_queries_, end - first)};
      // A query that sees no key still needs one, whose weight makes its result NaN.
      const int64_t keys = std::min(keys_, std::max<int64_t>(visible_keys(first + tile.count - 1), 1));
      if (keys > 0) {
        write_scores(worker, tile, keys);
        write_weights(worker, tile, keys);
      }
      write_results(worker, tile, keys);
    }
  }

  void write_scores(const Worker& worker, const Queries& tile, int64_t keys) const {
    const Segment features{0, q().extents[kFeature]};
    score_loop_({.left = start_of(worker, q(), tile),
                 .row_offsets = std::span(query_offsets_).first(tile.count),
                 .segments = {&features, 1},
                 .right = keys_in_place_ ? Panels{head_of(worker, k(), tile)}
                                         : key_layout_.panels_in(worker.scratch + packed_keys_),
                 .columns = keys_in_place_ ? keys : round_up(keys, loop_.lanes),
                 .out = {worker.scratch + scores_, score_pitch_},
                 .scratch = worker.scratch + loop_scratch_});
  }

  Tile bias_of(const Worker& worker, const Queries& tile, int64_t keys) const {
    if (!how_.has_bias) return {};
    const Strided& bias = operands_[3];
    const Grid stored{start_of(worker, bias, tile), bias.strides[kToken] * bytes_, bias.strides[kFeature] * bytes_};
    if (stored.column_stride == bytes_) return {stored.data, stored.row_stride};
    copy_grid(stored, {worker.scratch + bias_, score_pitch_, bytes_}, tile.count, keys, bytes_);
    return {worker.scratch + bias_, score_pitch_};
  }

  void write_weights(const Worker& worker, const Queries& tile, int64_t keys) const {
    const Tile scores{worker.scratch + scores_, score_pitch_};
    const Tile bias = bias_of(worker, tile, keys);
    // Rows go together if they see the same keys.
    const int64_t rows = visible_keys(tile.first) == keys ? tile.count : 1;
    for (int64_t row = 0; row < tile.count; row += rows) {
      const Tile weights = scores.from(row);
      const int64_t visible = visible_keys(tile.first + row);
      if (visible > 0) {
        softmax_rows(type_, {weights, bias.from(row), weights, rows, visible, how_.scale, false, how_.zero_nan_weights,
                             how_.fill});
      }
      // All bits set is a NaN in every float type.
      std::memset(weights.data + visible * bytes_, visible > 0 || how_.zero_nan_weights ? 0 : 0xff,
                  (keys - visible) * bytes_);
    }
    if (operand_type_ != type_)
      cast_loop(type_, operand_type_)(&scores, {worker.scratch + weights_, score_pitch_}, tile.count, keys);
  }

  void write_results(const Worker& worker, const Queries& tile, int64_t keys) const {
    const Segment weights{0, keys};
    const int64_t row = (tile.batch * q().extents[kHead] + tile.head) * queries_ + tile.first;
    const Block block{row, tile.count, 0, v().extents[kFeature]};
    const Tile target = epilogue_.target(worker, block, {worker.scratch + room_, block.columns * bytes_});
    result_loop_({.left = worker.scratch + weights_,
                  .row_offsets = std::span(weight_offsets_).first(tile.count),
                  .segments = {&weights, 1},
                  .right = values_in_place_ ? Panels{head_of(worker, v(), tile), loop_.width * bytes_}
                                            : value_layout_.panels_in(worker.scratch + packed_values_),
                  .columns = block.columns,
                  .finish = epilogue_.finish(worker, block),
                  .out = target,
                  .scratch = worker.scratch + loop_scratch_});
    epilogue_.complete(worker, block, target);
  }

  const ir::Attention& how_;
  DType type_;
  int64_t bytes_;
  DType operand_type_;  // of the two products
  int64_t operand_bytes_;
  PanelLoop loop_;
  Staging staging_;
  std::vector<Strided> operands_;
  int64_t queries_;
  int64_t keys_;
  Matrices key_matrices_;
  Matrices value_matrices_;
  PanelLayout key_layout_;
  PanelLayout value_layout_;
  Epilogue epilogue_;
  int64_t causal_offset_;
  int64_t score_pitch_;
  bool keys_in_place_;  // for few queries, packing costs more than it saves
  bool values_in_place_;
  ProductLoop score_loop_;
  ProductLoop result_loop_;
  bool worth_sharing_;
  int64_t part_queries_;
  int64_t tile_queries_;
  Extents query_offsets_;
  Extents weight_offsets_;
  int64_t packed_head_;  // the rest are places in a worker's scratch
  int64_t packed_keys_;
  int64_t packed_values_;
  int64_t scores_;
  int64_t weights_;
  int64_t bias_;
  int64_t room_;
  int64_t loop_scratch_ = 0;
};

}  // namespace

Kernel compile_attention(const KernelSource& source) { return kernel_of<AttentionTask>("tiled attention", source); }

}  // namespace glowplug::cpu
