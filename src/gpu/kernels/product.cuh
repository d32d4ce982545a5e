// Products and implicit-GEMM convolutions on every card: all warps load, a few steps ahead, and all multiply.
// Shared memory holds each slice's stages, then the exchange of partial sums and its barrier.
#pragma once

#include "product_math.cuh"

template <class K, int kThreads>
class PackedLoader {
 public:
  template <class Params>
  DEVICE PackedLoader(const Params&, int thread, Position batch, Position first, Position)
      : thread_(thread), origin_{batch, 0, first} {}

  template <class Params>
  DEVICE void load(const Params& p, char* tile, int step) const {
    const char* source = packed_tile<K>(p, origin_, step) + thread_ * kChunkBytes;
    UNROLL for (int at = 0; at < kBytes; at += kAtOnce) {
      if (at + kAtOnce <= kBytes || at + thread_ * kChunkBytes < kBytes)
        copy_async<kChunkBytes>(shared_address(tile) + thread_ * kChunkBytes + at, source + at, true);
    }
  }

 private:
  static constexpr int kBytes = K::kColumns * K::kColumnBytes;
  static constexpr int kAtOnce = kThreads * kChunkBytes;
  int thread_;
  At origin_;
};

template <class K, class Math, class Params>
DEVICE void product_kernel(const Params& p) {
  constexpr int kThreads = WarpTiling<K>::kWarps * kWarpSize;  // of one slice
  constexpr int kABytes = K::kRows * kTileRowBytes;
  constexpr int kStageBytes = kABytes + K::kColumns * K::kColumnBytes;
  constexpr int kAhead = K::kStages - 1;
  using BLoader = typename Choose<K::kPacked, PackedLoader<K, kThreads>,
                                  TileLoader<K, typename K::B, K::kColumns, kThreads, true>>::Type;

  const int thread = threadIdx.x % kThreads;
  const int slice = threadIdx.x / kThreads;
  const int rank = blockIdx.x % K::kCluster;
  char* stages = shared_memory() + slice * K::kStages * kStageBytes;
  char* exchange = shared_memory() + K::kSlices * K::kStages * kStageBytes;
  const u32 exchanged = shared_address(exchange + K::kExchangeBytes);
  if constexpr (K::kCluster > 1) {
    if (threadIdx.x == 0) {
      TileOutput<K, Params>::expect_partial_sums(exchanged, rank);
      publish_barriers();
    }
    sync_block();
    cluster_arrive();
  }

  const At origin = tile_origin<K>(p, blockIdx.x / K::kCluster);
  const Stretch steps = stretch_of<K::kCluster * K::kSlices>(steps_along_depth<K>(p), rank * K::kSlices + slice);
  const TileLoader<K, typename K::A, K::kRows, kThreads, false> a(p, thread, origin.batch, origin.row, K::rows(p));
  const BLoader b(p, thread, origin.batch, origin.column, K::columns(p));

  if constexpr (K::kPacked) {
    for (int i = 0; i < lesser(kAhead, steps.count); ++i)
      b.load(p, stages + i * kStageBytes + kABytes, steps.first + i);
  }
  TileOutput<K, Params> output(p, origin, threadIdx.x / kWarpSize, rank);
  await_inputs(p.reporter);
  NO_UNROLL for (int i = 0; i < kAhead; ++i) {
    if (i < steps.count) {
      a.load(p, stages + i * kStageBytes, steps.first + i);
      if constexpr (!K::kPacked) b.load(p, stages + i * kStageBytes + kABytes, steps.first + i);
    }
    commit_copies();
  }
  output.start();

  Math math;
  NO_UNROLL for (int i = 0; i < steps.count; ++i) {
    wait_for_copies<kAhead - 1>();
    if constexpr (K::kSlices == 1)
      sync_block();
    else
      sync_group(1 + slice, kThreads);
    if (i + kAhead < steps.count) {
      char* free = stages + (i + kAhead) % K::kStages * kStageBytes;
      a.load(p, free, steps.first + i + kAhead);
      b.load(p, free + kABytes, steps.first + i + kAhead);
    }
    commit_copies();
    const char* stage = stages + i % K::kStages * kStageBytes;
    math.multiply(stage, stage + kABytes, thread / kWarpSize);
  }
  math.settle();
  output.finish(math.sums, exchange, exchanged);
}
