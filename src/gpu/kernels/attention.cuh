// Attention that never stores its scores: keys stream through shared memory while each warp keeps a running softmax
// for 16 queries. With kWarpsAlongKeys above 1 the warps divide the keys too, which shortens a small problem's latency.
#pragma once

#include "attention_math.cuh"
#include "map.cuh"
#include "reducers.cuh"

template <class K, class Math, class Params>
class Attention {
  using Element = typename K::Element;
  using Value = Computed<Element>;
  using Epilogue = typename K::Epilogue;
  using Tiles = AttentionTiles<K>;
  static constexpr int kQueries = Tiles::kQueries;
  static constexpr int kKeys = Tiles::kKeys;
  // The scale then joins the exponential's own factor.
  static constexpr bool kScalesLate = kNarrowFloat<Element> && !K::kBiased && K::kScaleIsPositive;
  static constexpr int kStageElements = kKeys * (Tiles::kKeyPitch + Tiles::kValuePitch);
  // A partial result's row: its sums, then its largest score and its total weight.
  static constexpr int kResultPitch = Tiles::kValueWidth + 8;

 public:
  DEVICE explicit Attention(const Params& p) : p_(p) {
    const Position blocks = ceil_div<Position>(K::rows(p), kQueries);
    head_ = in_turn<Position>(p.reporter, blockIdx.x, gridDim.x) / blocks;
    // Under a causal mask the last queries have the most work, so they start first.
    first_query_ = (blocks - 1 - blockIdx.x % blocks) * kQueries;
    keys_ = K::keys(p);
    if constexpr (K::kCausal)
      keys_ = Position(op::max<i64>(0, lesser<i64>(keys_, K::causal_offset(p) + first_query_ + kQueries)));
  }

  DEVICE void run() {
    await_inputs(p_.reporter);
    load_rows<typename K::Q, kQueries, Tiles::kKeyWidth, Tiles::kKeyPitch>(queries(), first_query_, K::rows(p_));
    load_keys(0, 0);
    Math math;
    int stage = 0;
    NO_UNROLL for (Position first = 0; first < keys_; first += kKeys, stage = (stage + 1) % K::kStages) {
      const Position own = first + key_warp() * K::kKeysOfWarp;
      typename Tiles::Scores bias;
      if constexpr (K::kBiased) load_bias(bias, own);
      wait_for_copies<0>();
      if constexpr (K::kWgmma) fence_for_wgmma_operands();
      sync_block();
      const bool more = first + kKeys < keys_;
      if (K::kStages > 1 && more) load_keys(first + kKeys, 1 - stage);
      if (first == 0)
        math.take_queries(queries() + Tiles::template place<kQueries, Tiles::kKeyPitch>(query_warp() * 16, 0));
      if (own < keys_) {
        const int row = key_warp() * K::kKeysOfWarp;
        typename Tiles::Scores scores;
        UNROLL for (int i = 0; !K::kWgmma && i < Tiles::kKeyBlocks * 4; ++i) scores[i / 4][i % 4] = 0;
        math.score(scores, keys(stage) + Tiles::template place<kKeys, Tiles::kKeyPitch>(row, 0));
        to_weights(scores, bias, own);
        math.mix(sums_, scores, values(stage) + Tiles::template place<kKeys, Tiles::kValuePitch>(row, 0));
      }
      if (K::kStages == 1 && more) {
        sync_block();
        load_keys(first + kKeys, 0);
      }
    }
    wait_for_copies<0>();
    sync_block();
    share_partial_results();
    sync_block();
    finish();
  }

 private:
  DEVICE static int lane() { return threadIdx.x % kWarpSize; }
  DEVICE int query_warp() const { return warp_ % K::kWarpsAlongQueries; }
  DEVICE int key_warp() const { return K::kWarpsAlongKeys == 1 ? 0 : warp_ / K::kWarpsAlongQueries; }
  DEVICE static Element* queries() { return reinterpret_cast<Element*>(shared_memory()); }
  DEVICE static Element* keys(int stage) { return queries() + kQueries * Tiles::kKeyPitch + stage * kStageElements; }
  DEVICE static Element* values(int stage) { return keys(stage) + kKeys * Tiles::kKeyPitch; }
  DEVICE static Value* partial_result(int part, int query) {
    return reinterpret_cast<Value*>(shared_memory()) + (part * kQueries + query) * kResultPitch;
  }
  DEVICE Position query(int half) const { return first_query_ + query_warp() * 16 + half * 8 + lane() / 4; }

  template <class Operand, int kRows, int kWidth, int kPitch>
  DEVICE void load_rows(Element* tile, Position first, Position count) const {
    constexpr int kPieces = kWidth / Operand::kVector;
    const Element* source = Operand::data(p_, head_);
    _Pragma("unroll 8") for (int start = 0; start < kRows * kPieces; start += K::kThreads) {
      const u32 i = start + threadIdx.x;
      if (kRows * kPieces % K::kThreads != 0 && i >= kRows * kPieces) break;
      const u32 row = i / kPieces;
      const u32 column = i % kPieces * Operand::kVector;
      const bool valid = first + row < count && (kWidth == Operand::kWidth || column < Operand::kWidth);
      const Element* from = source + (Index(first + row) * Operand::pitch(p_) + Index(column));
      Element* to = tile + Tiles::template place<kRows, kPitch>(row, column);
      constexpr int kBytes = Operand::kVector * sizeof(Element);
      if constexpr (kBytes >= 4)
        copy_async<kBytes>(shared_address(to), from, valid);
      else
        *to = valid ? *from : Element{};
    }
  }

  DEVICE void load_keys(Position first, int stage) const {
    load_rows<typename K::Key, kKeys, Tiles::kKeyWidth, Tiles::kKeyPitch>(keys(stage), first, keys_);
    load_rows<typename K::V, kKeys, Tiles::kValueWidth, Tiles::kValuePitch>(values(stage), first, keys_);
    commit_copies();
  }

  DEVICE static Position key_of(Position first, int block, int i) { return first + block * 8 + lane() % 4 * 2 + i % 2; }

  DEVICE void load_bias(typename Tiles::Scores& bias, Position first) const {
    UNROLL for (int block = 0; block < Tiles::kKeyBlocks; ++block) {
      UNROLL for (int i = 0; i < 4; ++i) {
        bias[block][i] =
            K::bias(p_, At{head_, lesser(query(i / 2), K::rows(p_) - 1), lesser(key_of(first, block, i), keys_ - 1)});
      }
    }
  }

  DEVICE static Value exponential(Value x) {
    if constexpr (kNarrowFloat<Element>)
      return quick_exp2(x * (kScalesLate ? quick::kLog2E * K::scale() : quick::kLog2E));
    else
      return op::exp(x);
  }
  // While every score is -inf, subtracting the largest would give NaN.
  DEVICE static Value pivot(Value peak) { return peak == lowest<Value>() ? Value(0) : peak; }
  DEVICE static Value larger(Value a, Value b) { return kSame<Value, float> ? fmaxf(a, b) : fmax(a, b); }

  DEVICE void to_weights(typename Tiles::Scores& scores, const typename Tiles::Scores& bias, Position first) {
    UNROLL for (int block = 0; !kScalesLate && block < Tiles::kKeyBlocks; ++block) {
      UNROLL for (int i = 0; i < 4; ++i) {
        scores[block][i] = K::kBiased ? scores[block][i] * K::scale() + bias[block][i] : scores[block][i] * K::scale();
        if (K::kBiased && K::replaces_score(bias[block][i])) scores[block][i] = bias[block][i];
      }
    }
    if (K::kCausal || first + K::kKeysOfWarp > keys_) {
      UNROLL for (int half = 0; half < 2; ++half) {
        i64 end = keys_;
        if constexpr (K::kCausal) end = op::max<i64>(0, lesser<i64>(end, K::causal_offset(p_) + query(half) + 1));
        UNROLL for (int i = 0; i < Tiles::kKeyBlocks * 2; ++i) {
          if (key_of(first, i / 2, i) >= Position(end)) scores[i / 2][half * 2 + i % 2] = lowest<Value>();
        }
      }
    }
    UNROLL for (int half = 0; half < 2; ++half) {
      Value peak = peaks_[half];
      UNROLL for (auto& block : scores) peak = larger(peak, larger(block[half * 2], block[half * 2 + 1]));
      peak = larger(peak, shuffle_xor(peak, 1));
      peak = larger(peak, shuffle_xor(peak, 2));
      const Value shrink = exponential(peaks_[half] - pivot(peak));
      peaks_[half] = peak;
      totals_[half] *= shrink;
      UNROLL for (int i = half * 2; i < half * 2 + 2; ++i) {
        UNROLL for (auto& block : sums_) block[i] *= shrink;
        UNROLL for (auto& block : scores) totals_[half] += block[i] = exponential(block[i] - pivot(peak));
      }
    }
  }

  DEVICE void share_partial_results() {
    UNROLL for (int half = 0; half < 2; ++half) {
      Value* row = partial_result(key_warp(), query_warp() * 16 + half * 8 + lane() / 4);
      UNROLL for (int block = 0; block < Tiles::kValueBlocks; ++block) {
        store<2>(row + block * 8 + lane() % 4 * 2, {{sums_[block][half * 2], sums_[block][half * 2 + 1]}});
      }
      Value total = totals_[half] + shuffle_xor(totals_[half], 1);
      total += shuffle_xor(total, 2);
      if (lane() % 4 == 0) store<2>(row + Tiles::kValueWidth, {{peaks_[half], total}});
    }
  }

  DEVICE void finish() const {
    constexpr int kLanes = Epilogue::kLanes;
    constexpr int kPieces = K::V::kWidth / kLanes;
    for (u32 i = threadIdx.x; i < kQueries * kPieces; i += K::kThreads) {
      const At at{head_, first_query_ + i / kPieces, i % kPieces * kLanes};
      if (at.row >= K::rows(p_)) return;
      Value peak = lowest<Value>();
      UNROLL for (int part = 0; part < K::kWarpsAlongKeys; ++part) peak =
          larger(peak, partial_result(part, i / kPieces)[Tiles::kValueWidth]);
      Value total = 0;
      Pack<Value, kLanes> result{};
      UNROLL for (int part = 0; part < K::kWarpsAlongKeys; ++part) {
        const Value* row = partial_result(part, i / kPieces);
        const Value share = K::kWarpsAlongKeys == 1 ? Value(1) : exponential(row[Tiles::kValueWidth] - pivot(peak));
        const auto sums = load<kLanes>(row + at.column);
        total += share * row[Tiles::kValueWidth + 1];
        UNROLL for (int lane = 0; lane < kLanes; ++lane) result[lane] += share * sums[lane];
      }
      const bool zeroed = K::keys(p_) == 0 || (K::kZeroNanWeights && !(total > 0));
      const Value scale = Value(1) / total;
      UNROLL for (int lane = 0; lane < kLanes; ++lane) result[lane] = zeroed ? Value(0) : result[lane] * scale;
      run_steps<Epilogue>(p_, at, result);
    }
  }

  const Params& p_;
  // Through a shuffle, the compiler knows the whole warp to agree.
  const u32 warp_ = K::kWgmma ? shuffle_bits(threadIdx.x / kWarpSize, 0) : threadIdx.x / kWarpSize;
  Position head_;  // counted through the batch
  Position first_query_;
  Position keys_;
  Value peaks_[2] = {lowest<Value>(), lowest<Value>()};
  Value totals_[2] = {};
  typename Tiles::Sums sums_ = {};
};
