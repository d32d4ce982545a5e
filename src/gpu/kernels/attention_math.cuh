// The two products of attention, for one warp's 16 queries, in the tensor cores' register layout.
#pragma once

#include "element.cuh"

// Rows in shared memory are padded by 16 bytes, which spreads a column over the banks.
template <class K>
struct AttentionTiles {
  using Element = typename K::Element;
  static constexpr int kPadding = 16 / sizeof(Element);
  static constexpr int kKeyWidth = ceil_div(K::Q::kWidth, 16) * 16;
  static constexpr int kValueWidth = ceil_div(K::V::kWidth, 16) * 16;
  static constexpr int kKeyPitch = kKeyWidth + kPadding;
  static constexpr int kValuePitch = kValueWidth + kPadding;
  static constexpr int kKeyBlocks = K::kKeysOfWarp / 8;
  static constexpr int kValueBlocks = kValueWidth / 8;
  using Scores = Computed<Element>[kKeyBlocks][4];
  using Sums = Computed<Element>[kValueBlocks][4];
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
      UNROLL for (int i = 0; i < 4; ++i) {
        const float* pair = weights[step * 2 + i / 2] + i % 2 * 2;
        a[i] = to_pair<Element>(pair[0], pair[1]);
      }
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
