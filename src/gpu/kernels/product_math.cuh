// The ways in which a warp multiplies one step's tiles into its sums.
#pragma once

#include "product_output.cuh"

template <class K>
struct WarpSums {
  using Tiling = WarpTiling<K>;
  typename Tiling::Sums sums = {};

  // These load the fragments for 32 bytes along K: one for each block of A, one for each two blocks of B.
  DEVICE static void load_a(u32 (&a)[Tiling::kDown][4], const char* tile, int warp, int quarter) {
    const int lane = threadIdx.x % kWarpSize;
    UNROLL for (int i = 0; i < Tiling::kDown; ++i) {
      load_matrices(a[i], shared_address(tile) + chunk_offset(lane % 16, quarter * 2 + lane / 16) +
                              Tiling::first_row(warp, i) * kTileRowBytes);
    }
  }
  DEVICE static void load_b(u32 (&b)[Tiling::kAcross / 2][4], const char* tile, int warp, int quarter) {
    const int lane = threadIdx.x % kWarpSize;
    UNROLL for (int j = 0; j < Tiling::kAcross / 2; ++j) {
      load_matrices(b[j], shared_address(tile) + chunk_offset(lane / 16 * 8 + lane % 8, quarter * 2 + lane / 8 % 2) +
                              (Tiling::first_column(warp) + j * 16) * kTileRowBytes);
    }
  }
  DEVICE void settle() {}
};

// The tensor cores' ways take A's fragments a quarter of a step at a time, from a tile or from the caller.
template <class K, class Math>
struct FragmentMath : WarpSums<K> {
  DEVICE void multiply(const char* a_tile, const char* b_tile, int warp) {
    UNROLL for (int quarter = 0; quarter < 4; ++quarter) {
      u32 a[WarpTiling<K>::kDown][4];
      this->load_a(a, a_tile, warp, quarter);
      static_cast<Math*>(this)->multiply_quarter(a, b_tile, warp, quarter);
    }
  }
};

// fp16, bf16, int8, or fp32 rounded to tf32.
template <class K>
struct TensorMath : FragmentMath<K, TensorMath<K>> {
  using Tiling = WarpTiling<K>;
  using Element = typename K::Element;

  DEVICE static void round(u32 (&words)[4]) {
    if constexpr (kSame<Element, float>) {
      UNROLL for (u32& word : words) word = to_tf32(word);
    }
  }

  DEVICE void multiply_quarter(u32 (&a)[Tiling::kDown][4], const char* b_tile, int warp, int quarter) {
    u32 b[Tiling::kAcross / 2][4];
    this->load_b(b, b_tile, warp, quarter);
    if constexpr (!K::kPacked) {
      UNROLL for (auto& words : b) round(words);
    }
    UNROLL for (int i = 0; i < Tiling::kDown; ++i) {
      round(a[i]);
      UNROLL for (int j = 0; j < Tiling::kAcross; ++j) {
        multiply_fragments<Element>(this->sums[i][j], a[i], b[j / 2][j % 2 * 2], b[j / 2][j % 2 * 2 + 1]);
      }
    }
  }
};

// fp32 on tensor cores, at fp32's accuracy: each operand is a tf32 value plus a tf32 remainder, which takes three
// products. Tensor cores truncate as they add, so the main one is summed outside them.
template <class K>
struct SplitMath : FragmentMath<K, SplitMath<K>> {
  using Tiling = WarpTiling<K>;
  typename Tiling::Sums corrections = {};

  DEVICE static void split(u32 (&high)[4], u32 (&low)[4]) {
    UNROLL for (int i = 0; i < 4; ++i) {
      const float x = float_from_bits(high[i]);
      // The largest floats are cut short, as rounding would make them infinite.
      high[i] = (high[i] + (fabsf(x) < 3.4e38F ? 0x1000 : 0)) & 0xffffe000;
      low[i] = bits_of(x - float_from_bits(high[i]));
    }
  }

  DEVICE void multiply_quarter(u32 (&a)[Tiling::kDown][4], const char* b_tile, int warp, int quarter) {
    u32 a_low[Tiling::kDown][4];
    u32 b[Tiling::kAcross / 2][4], b_low[Tiling::kAcross / 2][4];
    this->load_b(b, b_tile, warp, quarter);
    UNROLL for (int i = 0; i < Tiling::kDown; ++i) split(a[i], a_low[i]);
    UNROLL for (int j = 0; j < Tiling::kAcross / 2; ++j) split(b[j], b_low[j]);
    UNROLL for (int i = 0; i < Tiling::kDown; ++i) {
      UNROLL for (int j = 0; j < Tiling::kAcross; ++j) {
        const int at = j % 2 * 2;
        float main[4] = {};
        multiply_fragments<float>(corrections[i][j], a_low[i], b[j / 2][at], b[j / 2][at + 1]);
        multiply_fragments<float>(main, a[i], b[j / 2][at], b[j / 2][at + 1]);
        multiply_fragments<float>(corrections[i][j], a[i], b_low[j / 2][at], b_low[j / 2][at + 1]);
        UNROLL for (int e = 0; e < 4; ++e) this->sums[i][j][e] += main[e];
      }
    }
  }

  // An infinite operand makes the corrections NaN; the main sum is then already what a plain product gives.
  DEVICE void settle() {
    UNROLL for (int i = 0; i < Tiling::kDown; ++i) {
      UNROLL for (int j = 0; j < Tiling::kAcross; ++j) {
        UNROLL for (int e = 0; e < 4; ++e) {
          float& sum = this->sums[i][j][e];
          if (!op::isinf(sum)) sum += corrections[i][j][e];
        }
      }
    }
  }
};

// Any type, by plain multiply-adds, into the same register layout.
template <class K>
struct ScalarMath : WarpSums<K> {
  using Tiling = WarpTiling<K>;
  using Element = typename K::Element;
  using Sum = typename K::Epilogue::Anchor;
  static constexpr int kInChunk = kChunkBytes / sizeof(Element);

  DEVICE static Stored<Element, kInChunk> chunk_at(const char* tile, int row, int chunk) {
    return load<kInChunk>(reinterpret_cast<const Element*>(tile + chunk_offset(row, chunk)));
  }

  DEVICE void multiply(const char* a_tile, const char* b_tile, int warp) {
    using Wide = op::Wrapping<Sum>;
    const int lane = threadIdx.x % kWarpSize;
    NO_UNROLL for (int chunk = 0; chunk < kChunksInRow; ++chunk) {
      Stored<Element, kInChunk> a[Tiling::kDown * 2];
      UNROLL for (int i = 0; i < Tiling::kDown * 2; ++i) a[i] =
          chunk_at(a_tile, Tiling::first_row(warp, i / 2) + i % 2 * 8 + lane / 4, chunk);
      UNROLL for (int j = 0; j < Tiling::kAcross * 2; ++j) {
        const auto b = chunk_at(b_tile, Tiling::first_column(warp) + j / 2 * 8 + lane % 4 * 2 + j % 2, chunk);
        UNROLL for (int i = 0; i < Tiling::kDown * 2; ++i) {
          Sum& sum = this->sums[i / 2][j / 2][i % 2 * 2 + j % 2];
          UNROLL for (int k = 0; k < kInChunk; ++k) sum = Sum(Wide(sum) + Wide(Sum(a[i][k])) * Wide(Sum(b[k])));
        }
      }
    }
  }
};
