// The two products of attention, for one warp's 16 queries, in the tensor cores' register layout.
#pragma once

#include "ptx_sm90.cuh"
#include "tf32.cuh"

// Rows in shared memory are padded by 16 bytes, which spreads a column over the banks. For wgmma, a tile is instead
// cut into panels of 64 columns, whose rows are swizzled.
template <class K>
struct AttentionTiles {
  using Element = typename K::Element;
  static constexpr int kPanel = 64;
  static constexpr int kPadding = K::kWgmma ? 0 : 16 / sizeof(Element);
  static constexpr int kQueries = K::kWarpsAlongQueries * 16;
  static constexpr int kKeys = K::kWarpsAlongKeys * K::kKeysOfWarp;
  static constexpr int kKeyWidth = ceil_div(K::Q::kWidth, 16) * 16;
  static constexpr int kValueWidth = ceil_div(K::V::kWidth, 16) * 16;
  static constexpr int kKeyPitch = kKeyWidth + kPadding;
  static constexpr int kValuePitch = kValueWidth + kPadding;
  static constexpr int kKeyBlocks = K::kKeysOfWarp / 8;
  static constexpr int kValueBlocks = kValueWidth / 8;
  using Scores = Computed<Element>[kKeyBlocks][4];
  using Sums = Computed<Element>[kValueBlocks][4];

  template <int kRows, int kPitch>
  DEVICE static u32 place(u32 row, u32 column) {
    if constexpr (K::kWgmma) return (column / kPanel * kRows + row) * kPanel + (column % kPanel ^ row % 8 * 8);
    return row * kPitch + column;
  }

  // The weights of 16 keys, as the tensor cores' left operand.
  DEVICE static void to_fragment(u32 (&a)[4], const Scores& weights, int step) {
    UNROLL for (int i = 0; i < 4; ++i) {
      const float* pair = weights[step * 2 + i / 2] + i % 2 * 2;
      a[i] = to_pair<Element>(pair[0], pair[1]);
    }
  }
};

// Four warps work as one, and read each key from shared memory once.
template <class K>
class WarpgroupAttentionMath {
  using Tiles = AttentionTiles<K>;
  using Element = typename K::Element;
  static constexpr int kRowBytes = Tiles::kPanel * sizeof(Element);

 public:
  DEVICE void take_queries(const Element* queries) {
    queries_ = wgmma_operand(shared_address(queries) - shuffle_bits(threadIdx.x / kWarpSize % 4, 0) * 16 * kRowBytes);
  }

  DEVICE void score(typename Tiles::Scores& scores, const Element* keys) const {
    const u64 b = wgmma_operand(shared_address(keys));
    wgmma_begin();
    UNROLL for (int step = 0; step < Tiles::kKeyWidth / 16; ++step) {
      wgmma<Element>(scores, queries_ + (step / 4 * Tiles::kQueries * kRowBytes + step % 4 * 32) / 16,
                     b + (step / 4 * Tiles::kKeys * kRowBytes + step % 4 * 32) / 16, step > 0);
    }
    finish(scores);
  }

  DEVICE void mix(typename Tiles::Sums& sums, const typename Tiles::Scores& weights, const Element* values) const {
    constexpr int kSteps = Tiles::kKeyBlocks / 2;
    const u64 b = wgmma_operand(shared_address(values));
    u32 a[kSteps][4];
    UNROLL for (int step = 0; step < kSteps; ++step) {
      Tiles::to_fragment(a[step], weights, step);
      UNROLL for (u32& word : a[step]) pin_register(word);
    }
    pin(sums);
    wgmma_begin();
    UNROLL for (int step = 0; step < kSteps; ++step) {
      UNROLL for (int panel = 0; panel < Tiles::kValueBlocks / 8; ++panel) {
        wgmma_transposed<Element>(reinterpret_cast<float (&)[8][4]>(sums[panel * 8]), a[step],
                                  b + (panel * Tiles::kKeys + step * 16) * kRowBytes / 16);
      }
    }
    finish(sums);
  }

 private:
  template <int kBlocks>
  DEVICE static void pin(float (&sums)[kBlocks][4]) {
    UNROLL for (int i = 0; i < kBlocks * 4; ++i) pin_register(sums[i / 4][i % 4]);
  }
  template <int kBlocks>
  DEVICE static void finish(float (&sums)[kBlocks][4]) {
    wgmma_commit();
    wgmma_wait<0>();
    pin(sums);
  }

  u64 queries_;
};

template <class K>
class TensorAttentionMath {
  using Tiles = AttentionTiles<K>;
  using Element = typename K::Element;
  static constexpr int kSteps = Tiles::kKeyWidth / 16;

 public:
  DEVICE void take_queries(const Element* queries) {
    const int lane = threadIdx.x % kWarpSize;
    UNROLL for (int step = 0; step < kSteps; ++step) {
      load_matrices(queries_[step], shared_address(queries + lane % 16 * Tiles::kKeyPitch + step * 16 + lane / 16 * 8));
    }
  }

  DEVICE void score(typename Tiles::Scores& scores, const Element* keys) const {
    const int lane = threadIdx.x % kWarpSize;
    const Element* own = keys + (lane / 16 * 8 + lane % 8) * Tiles::kKeyPitch + lane / 8 % 2 * 8;
    UNROLL for (int step = 0; step < kSteps; ++step) {
      UNROLL for (int block = 0; block < Tiles::kKeyBlocks; block += 2) {
        u32 b[4];
        load_matrices(b, shared_address(own + block * 8 * Tiles::kKeyPitch + step * 16));
        multiply_fragments<Element>(scores[block], queries_[step], b[0], b[1]);
        multiply_fragments<Element>(scores[block + 1], queries_[step], b[2], b[3]);
      }
    }
  }

  DEVICE void mix(typename Tiles::Sums& sums, const typename Tiles::Scores& weights, const Element* values) const {
    const int lane = threadIdx.x % kWarpSize;
    const Element* own = values + lane % 16 * Tiles::kValuePitch + lane / 16 * 8;
    UNROLL for (int step = 0; step < Tiles::kKeyBlocks / 2; ++step) {
      u32 a[4];
      Tiles::to_fragment(a, weights, step);
      UNROLL for (int block = 0; block < Tiles::kValueBlocks; block += 2) {
        u32 b[4];
        load_matrices<true>(b, shared_address(own + step * 16 * Tiles::kValuePitch + block * 8));
        multiply_fragments<Element>(sums[block], a, b[0], b[1]);
        multiply_fragments<Element>(sums[block + 1], a, b[2], b[3]);
      }
    }
  }

 private:
  u32 queries_[kSteps][4];
};

// fp32, split as in tf32.cuh, or only rounded.
template <class K>
class Tf32AttentionMath {
  using Tiles = AttentionTiles<K>;

 public:
  DEVICE void take_queries(const float* queries) {
    queries_ = queries + lane() % 16 * Tiles::kKeyPitch + lane() / 16 * 4;
  }

  DEVICE void score(typename Tiles::Scores& scores, const float* keys) const {
    const float* own = keys + (lane() / 16 * 8 + lane() % 8) * Tiles::kKeyPitch + lane() / 8 % 2 * 4;
    typename Tiles::Scores corrections = {};
    _Pragma("unroll 2") for (int at = 0; at < Tiles::kKeyWidth; at += 8) {
      u32 a[4], a_low[4];
      load_matrices(a, shared_address(queries_ + at));
      prepare(a, a_low);
      UNROLL for (int block = 0; block < Tiles::kKeyBlocks; block += 2) {
        u32 b[4], b_low[4];
        load_matrices(b, shared_address(own + block * 8 * Tiles::kKeyPitch + at));
        prepare(b, b_low);
        UNROLL for (int i = 0; i < 2; ++i)
            multiply(scores[block + i], corrections[block + i], a, a_low, b + 2 * i, b_low + 2 * i);
      }
    }
    if constexpr (K::kSplits) apply_corrections(scores, corrections);
  }

  // A thread has the weights of two neighbouring keys, where the instruction expects those of two that are 4 apart.
  // The sum is the same if the values are taken in that order too.
  DEVICE void mix(typename Tiles::Sums& sums, const typename Tiles::Scores& weights, const float* values) const {
    const float* own = values + lane() % 4 * 2 * Tiles::kValuePitch + lane() / 4;
    typename Tiles::Sums corrections = {};
    UNROLL for (int step = 0; step < Tiles::kKeyBlocks; ++step) {
      u32 a[4], a_low[4];
      UNROLL for (int i = 0; i < 4; ++i) a[i] = bits_of(weights[step][i % 2 * 2 + i / 2]);
      prepare(a, a_low);
      UNROLL for (int block = 0; block < Tiles::kValueBlocks; ++block) {
        u32 b[2], b_low[2];
        UNROLL for (int i = 0; i < 2; ++i) b[i] = bits_of(own[(step * 8 + i) * Tiles::kValuePitch + block * 8]);
        prepare(b, b_low);
        multiply(sums[block], corrections[block], a, a_low, b, b_low);
      }
    }
    if constexpr (K::kSplits) apply_corrections(sums, corrections);
  }

 private:
  DEVICE static int lane() { return threadIdx.x % kWarpSize; }

  template <int N>
  DEVICE static void prepare(u32 (&high)[N], u32 (&low)[N]) {
    if constexpr (K::kSplits)
      split_into_tf32(high, low);
    else
      round_to_tf32(high);
  }
  DEVICE static void multiply(float (&sums)[4], float (&corrections)[4], const u32 (&a)[4], const u32 (&a_low)[4],
                              const u32* b, const u32* b_low) {
    if constexpr (K::kSplits)
      multiply_split(sums, corrections, a, a_low, b, b_low);
    else
      multiply_fragments<float>(sums, a, b[0], b[1]);
  }

  const float* queries_;
};

template <class K>
class ScalarAttentionMath {
  using Tiles = AttentionTiles<K>;
  using Element = typename K::Element;
  using Value = Computed<Element>;
  static constexpr int kInChunk = 16 / sizeof(Element);

 public:
  DEVICE void take_queries(const Element* queries) {
    queries_ = queries + threadIdx.x % kWarpSize / 4 * Tiles::kKeyPitch;
  }

  DEVICE void score(typename Tiles::Scores& scores, const Element* keys) const {
    const Element* own = keys + threadIdx.x % 4 * 2 * Tiles::kKeyPitch;
    _Pragma("unroll 2") for (int at = 0; at < Tiles::kKeyWidth; at += kInChunk) {
      const Stored<Element, kInChunk> q[2] = {load<kInChunk>(queries_ + at),
                                              load<kInChunk>(queries_ + 8 * Tiles::kKeyPitch + at)};
      UNROLL for (int j = 0; j < Tiles::kKeyBlocks * 2; ++j) {
        const auto key = load<kInChunk>(own + (j / 2 * 8 + j % 2) * Tiles::kKeyPitch + at);
        UNROLL for (int i = 0; i < kInChunk * 2; ++i) scores[j / 2][i % 2 * 2 + j % 2] += q[i % 2][i / 2] * key[i / 2];
      }
    }
  }

  // The four threads of a row pass their weights round.
  DEVICE void mix(typename Tiles::Sums& sums, const typename Tiles::Scores& weights, const Element* values) const {
    const int own = threadIdx.x % 4;
    NO_UNROLL for (int turn = 0; turn < 4; ++turn) {
      UNROLL for (int j = 0; j < Tiles::kKeyBlocks * 2; ++j) {
        const Value w[2] = {shuffle_xor(weights[j / 2][j % 2], turn), shuffle_xor(weights[j / 2][2 + j % 2], turn)};
        const Element* row = values + (j / 2 * 8 + (own ^ turn) * 2 + j % 2) * Tiles::kValuePitch + own * 2;
        UNROLL for (int block = 0; block < Tiles::kValueBlocks; ++block) {
          const auto value = load<2>(row + block * 8);
          UNROLL for (int i = 0; i < 4; ++i) sums[block][i] += w[i / 2] * value[i % 2];
        }
      }
    }
  }

 private:
  const Element* queries_;
};
