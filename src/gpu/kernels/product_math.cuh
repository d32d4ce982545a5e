// The ways in which a warp multiplies one step's tiles into its sums.
#pragma once

#include "product_codes.cuh"
#include "product_output.cuh"
#include "tf32.cuh"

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
    if constexpr (K::kCoded) {
      UNROLL for (int group = 0; group < Tiling::kAcross / 4; ++group) {
        const CodedFragments<K> words(tile + (Tiling::first_column(warp) + group * kColumnGroup) * K::kColumnBytes,
                                      quarter);
        UNROLL for (int i = 0; i < 8; ++i) b[group * 2 + i / 4][i % 4] = words[i];
      }
    } else {
      UNROLL for (int j = 0; j < Tiling::kAcross / 2; ++j) {
        load_matrices(b[j], shared_address(tile) + chunk_offset(lane / 16 * 8 + lane % 8, quarter * 2 + lane / 8 % 2) +
                                (Tiling::first_column(warp) + j * 16) * kTileRowBytes);
      }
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

// fp16, bf16, int8, float8, or fp32 rounded to tf32.
template <class K>
struct TensorMath : FragmentMath<K, TensorMath<K>> {
  using Tiling = WarpTiling<K>;
  using Element = typename K::Element;

  DEVICE static void round(u32 (&words)[4]) {
    if constexpr (kSame<Element, float>) round_to_tf32(words);
  }

  DEVICE void multiply_quarter(u32 (&a)[Tiling::kDown][4], const char* b_tile, int warp, int quarter) {
    u32 b[Tiling::kAcross / 2][4];
    this->load_b(b, b_tile, warp, quarter);
    if constexpr (!K::kPacked || K::kCoded) {
      UNROLL for (auto& words : b) round(words);
    }
    UNROLL for (int i = 0; i < Tiling::kDown; ++i) {
      round(a[i]);
      UNROLL for (int j = 0; j < Tiling::kAcross; ++j) {
        const u32* words = b[j / 2] + j % 2 * 2;
        if constexpr (kSmall<Element>) {
          // The float8 cores keep only about 14 bits of a sum, so long ones are added outside them.
          float part[4] = {};
          multiply_fragments<Element>(part, a[i], words[0], words[1]);
          UNROLL for (int n = 0; n < 4; ++n) this->sums[i][j][n] += part[n];
        } else {
          multiply_fragments<Element>(this->sums[i][j], a[i], words[0], words[1]);
        }
      }
    }
  }
};

// fp32, as in tf32.cuh.
template <class K>
struct SplitMath : FragmentMath<K, SplitMath<K>> {
  using Tiling = WarpTiling<K>;
  typename Tiling::Sums corrections = {};

  DEVICE void multiply_quarter(u32 (&a)[Tiling::kDown][4], const char* b_tile, int warp, int quarter) {
    u32 a_low[Tiling::kDown][4];
    u32 b[Tiling::kAcross / 2][4], b_low[Tiling::kAcross / 2][4];
    this->load_b(b, b_tile, warp, quarter);
    UNROLL for (int i = 0; i < Tiling::kDown; ++i) split_into_tf32(a[i], a_low[i]);
    UNROLL for (int j = 0; j < Tiling::kAcross / 2; ++j) split_into_tf32(b[j], b_low[j]);
    UNROLL for (int i = 0; i < Tiling::kDown; ++i) {
      UNROLL for (int j = 0; j < Tiling::kAcross; ++j) {
        multiply_split(this->sums[i][j], corrections[i][j], a[i], a_low[i], b[j / 2] + j % 2 * 2,
                       b_low[j / 2] + j % 2 * 2);
      }
    }
  }

  DEVICE void settle() {
    UNROLL for (int i = 0; i < Tiling::kDown; ++i) apply_corrections(this->sums[i], corrections[i]);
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
