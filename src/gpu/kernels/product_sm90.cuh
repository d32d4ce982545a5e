// Products and implicit-GEMM convolutions with packed weights on sm_90. The last warps load; the others multiply with
// wgmma. A block stays for as many tiles as fall to it, and with two teams one multiplies while the other runs its
// epilogue. Peers are the blocks of a cluster that need the same tile of one operand: each loads a part for all.
// Shared memory holds the stages, the exchange of partial sums, and the barriers.
#pragma once

#include "product_math.cuh"

constexpr int kWarpgroup = 4 * kWarpSize;

template <class K, class Params>
class Sm90Product {
  using Tiling = WarpTiling<K>;
  static constexpr int kMultiplyingWarps = K::kTeams * Tiling::kWarps;
  static constexpr int kABytes = K::kRows * kTileRowBytes;
  static constexpr int kBBytes = K::kColumns * kTileRowBytes;
  static constexpr int kStageBytes = kABytes + K::kWeightTerms * kBBytes;
  static constexpr int kPeers = K::kPeersDown * K::kPeersAcross;

  // A place in the ring of stages.
  struct Cursor {
    int stage = 0;
    u32 lap = 0;
    DEVICE void advance() {
      if (++stage == K::kStages) stage = 0, lap ^= 1;
    }
    DEVICE void skip(int steps) {
      lap ^= (stage + steps) / K::kStages & 1;
      stage = (stage + steps) % K::kStages;
    }
  };

 public:
  DEVICE explicit Sm90Product(const Params& p)
      : p_(p), rank_(blockIdx.x % K::kCluster), steps_(stretch_of<K::kCluster>(steps_along_depth<K>(p), rank_)) {}

  DEVICE void run() const {
    if (threadIdx.x == 0) {
      for (int stage = 0; stage < K::kStages; ++stage) {
        barrier_init(filled(stage), K::kMapped ? 1 : kWarpgroup + 1);
        barrier_init(emptied(stage), Tiling::kWarps * kPeers);
      }
      for (int team = 0; team < K::kTeams; ++team) barrier_init(turn(team), Tiling::kWarps);
      if constexpr (K::kCluster > 1) TileOutput<K, Params>::expect_partial_sums(exchanged(), rank_);
      publish_barriers();
    }
    sync_block();
    if constexpr (K::kCluster * kPeers > 1) cluster_arrive();
    if constexpr (kPeers > 1) cluster_wait();
    // Through a shuffle, so that the compiler knows the whole warp to agree.
    const int warp = shuffle_bits(threadIdx.x / kWarpSize, 0);
    if (warp >= kMultiplyingWarps) {
      if constexpr (K::kTeamRegisters > 0) shrink_registers<K::kLoaderRegisters>();
      if (!K::kMapped || loader() == 0) load_tiles();
    } else {
      if constexpr (K::kTeamRegisters > 0) grow_registers<K::kTeamRegisters>();
      multiply_tiles(warp / Tiling::kWarps, warp % Tiling::kWarps);
    }
  }

 private:
  DEVICE static int loader() { return threadIdx.x - kMultiplyingWarps * kWarpSize; }
  DEVICE static char* stage_at(int stage) { return shared_memory() + stage * kStageBytes; }
  DEVICE static u32 filled(int stage) {
    return shared_address(stage_at(K::kStages)) + K::kExchangeBytes + stage * kBarrierBytes;
  }
  DEVICE static u32 emptied(int stage) { return filled(K::kStages + stage); }
  DEVICE static u32 turn(int team) { return emptied(K::kStages + team); }
  DEVICE static u32 exchanged() { return turn(K::kTeams); }

  DEVICE void load_weights(At origin, int step, int stage) const {
    constexpr int kShare = kBBytes / K::kPeersDown;
    const int first = blockIdx.x % K::kPeersDown * kShare;
    barrier_arrive_expecting(filled(stage), kStageBytes - (K::kMapped ? 0 : kABytes));
    UNROLL for (int term = 0; term < K::kWeightTerms; ++term) {
      copy_bulk<K::kPeersDown>(shared_address(stage_at(stage)) + kABytes + term * kBBytes + first,
                               packed_tile<K>(p_, origin, steps_.first + step, term) + first, kShare, filled(stage));
    }
  }

  // While the previous kernel runs: the first stages' weights to shared memory, and the rest as far as L2.
  DEVICE void load_weights_early(At origin) const {
    NO_UNROLL for (int step = 0; step < lesser(steps_.count, K::kStages); ++step) load_weights(origin, step, step);
    NO_UNROLL for (int step = K::kStages;
                   blockIdx.x / K::kCluster < ceil_div<Position>(K::columns(p_), K::kColumns) * K::kPeersDown &&
                   step < steps_.count;
                   ++step) {
      UNROLL for (int term = 0; term < K::kWeightTerms; ++term)
          prefetch_bulk(packed_tile<K>(p_, origin, steps_.first + step, term), kBBytes);
    }
  }

  // Loads A's tiles through its tensor map.
  class MappedLoader {
   public:
    DEVICE MappedLoader(const Params& p, int, Position, Position first, Position) : first_(first) {
      prefetch_tensor_map(K::map(p));
    }
    DEVICE void load(const Params& p, char* tile, int step, u32 barrier) const {
      const int row = blockIdx.x % K::kPeersAcross * (K::kRows / K::kPeersAcross);
      copy_box<K::kPeersAcross>(shared_address(tile) + row * kTileRowBytes, K::map(p), step * (kTileRowBytes / 2),
                                first_ + row, barrier);
    }

   private:
    Position first_;
  };
  struct StridedLoader : TileLoader<K, typename K::A, K::kRows, kWarpgroup, false> {
    using Base = TileLoader<K, typename K::A, K::kRows, kWarpgroup, false>;
    using Base::Base;
    DEVICE void load(const Params& p, char* tile, int step, u32 barrier) const {
      Base::load(p, tile, step);
      barrier_arrive_after_copies(barrier);
    }
  };

  DEVICE void load_tiles() const {
    Cursor cursor;
    Position tile = blockIdx.x / K::kCluster;
    int early = K::kStages;
    do {
      const At origin = tile_origin<K>(p_, tile);
      if (early > 0 && loader() == 0) load_weights_early(origin);
      const typename Choose<K::kMapped, MappedLoader, StridedLoader>::Type a(p_, loader(), origin.batch, origin.row,
                                                                             K::rows(p_));
      if (early > 0) await_inputs(p_.reporter);
      NO_UNROLL for (int step = 0; step < steps_.count; ++step, cursor.advance()) {
        if (step >= early) {
          barrier_wait(emptied(cursor.stage), cursor.lap ^ 1);
          if (loader() == 0) load_weights(origin, step, cursor.stage);
        }
        a.load(p_, stage_at(cursor.stage), steps_.first + step, filled(cursor.stage));
      }
      early = 0;
      tile += gridDim.x;
    } while (K::kPersistent && tile < K::tiles(p_));
    if constexpr (!K::kMapped) {
      // A thread's copies must land before it ends.
      commit_copies();
      wait_for_copies<0>();
    }
    // A block must outlive its peers' arrivals at its barriers.
    NO_UNROLL for (int i = 0; kPeers > 1 && i < K::kStages; ++i, cursor.advance()) {
      barrier_wait(emptied(cursor.stage), cursor.lap ^ 1);
    }
  }

  DEVICE void multiply_tiles(int team, int warp) const {
    Cursor cursor;
    cursor.skip(team * steps_.count);
    u32 round = 0;
    if constexpr (K::kPersistent) await_inputs(p_.reporter);
    for (Position tile = blockIdx.x / K::kCluster + team * gridDim.x; !K::kPersistent || tile < K::tiles(p_);
         tile += K::kTeams * gridDim.x, round ^= 1) {
      TileOutput<K, Params> output(p_, tile_origin<K>(p_, tile), warp, rank_);
      if constexpr (!K::kPersistent) await_inputs(p_.reporter);
      output.start();
      typename Tiling::Sums sums;
      if constexpr (K::kTeams > 1) barrier_wait(turn(team), round ^ (team == 0 ? 1 : 0));
      if constexpr (kSame<typename K::Element, float>)
        multiply_float_tile(sums, cursor, warp);
      else if constexpr (kSmall<typename K::Element>)
        multiply_float8_tile(sums, cursor, warp);
      else
        multiply_tile(sums, cursor, team, warp);
      output.finish(sums, stage_at(K::kStages), exchanged());
      if constexpr (!K::kPersistent) break;
      if constexpr (K::kTeams > 1) cursor.skip((K::kTeams - 1) * steps_.count);
    }
  }

  DEVICE static void release(int stage) {
    const int lane = threadIdx.x % kWarpSize;
    if constexpr (kPeers > 1) {
      if (lane < kPeers) barrier_arrive_in_block(address_in_block(emptied(stage), lane));
    } else {
      if (lane == 0) barrier_arrive(emptied(stage));
    }
  }

  // Starts the wgmmas of one step.
  DEVICE static void multiply_stage(typename Tiling::Sums& sums, Cursor cursor, int warp, bool accumulate) {
    barrier_wait(filled(cursor.stage), cursor.lap);
    if constexpr (!K::kMapped) fence_for_wgmma_operands();
    const u32 stage = shared_address(stage_at(cursor.stage));
    const u64 a = wgmma_operand(stage + Tiling::first_row(warp / 4 * 4, 0) * kTileRowBytes);
    const u64 b = wgmma_operand(stage + kABytes);
    wgmma_begin();
    UNROLL for (int quarter = 0; quarter < 4; ++quarter) {
      UNROLL for (int i = 0; i < Tiling::kDown; ++i) {
        wgmma<typename K::Element>(sums[i], a + (Tiling::first_row(0, i) * kTileRowBytes + quarter * 32) / 16,
                                   b + quarter * 2, accumulate || quarter > 0);
      }
    }
    wgmma_commit();
  }

  DEVICE void multiply_tile(typename Tiling::Sums& sums, Cursor& cursor, int team, int warp) const {
    int previous = 0;
    NO_UNROLL for (int step = 0; step < steps_.count; ++step, cursor.advance()) {
      multiply_stage(sums, cursor, warp, step > 0);
      wgmma_wait<1>();
      if (step > 0) release(previous);
      previous = cursor.stage;
    }
    if (K::kTeams > 1 && threadIdx.x % kWarpSize == 0) barrier_arrive(turn(1 - team));
    await_wgmma_sums(sums);
    if constexpr (K::kPersistent || kPeers > 1) release(previous);
  }

  // The float8 cores keep only about 14 bits of a sum, so the steps are added outside them.
  DEVICE void multiply_float8_tile(typename Tiling::Sums& sums, Cursor& cursor, int warp) const {
    static_assert(Tiling::kDown == 1 && K::kTeams == 1);
    typename Tiling::Sums part;
    UNROLL for (int i = 0; i < Tiling::kAcross * 4; ++i) sums[0][i / 4][i % 4] = 0;
    NO_UNROLL for (int step = 0; step < steps_.count; ++step, cursor.advance()) {
      multiply_stage(part, cursor, warp, false);
      await_wgmma_sums(part);
      release(cursor.stage);
      UNROLL for (int i = 0; i < Tiling::kAcross * 4; ++i) sums[0][i / 4][i % 4] += part[0][i / 4][i % 4];
    }
  }

  // wgmma would cut fp32 operands in shared memory short, so A passes through registers, to be rounded or split.
  // Split, it gives the three products of tf32.cuh.
  DEVICE void multiply_float_tile(typename Tiling::Sums& sums, Cursor& cursor, int warp) const {
    static_assert(Tiling::kDown == 1 && K::kTeams == 1);
    constexpr bool kSplits = K::kWeightTerms == 2;
    typename Tiling::Sums main;
    typename Tiling::Sums corrections;
    UNROLL for (int i = 0; kSplits && i < Tiling::kAcross * 4; ++i) sums[0][i / 4][i % 4] = 0;
    NO_UNROLL for (int step = 0; step < steps_.count; ++step, cursor.advance()) {
      barrier_wait(filled(cursor.stage), cursor.lap);
      u32 high[4][1][4];
      u32 low[4][4];
      UNROLL for (int quarter = 0; quarter < 4; ++quarter) {
        WarpSums<K>::load_a(high[quarter], stage_at(cursor.stage), warp, quarter);
        if constexpr (kSplits)
          split_into_tf32(high[quarter][0], low[quarter]);
        else
          round_to_tf32(high[quarter][0]);
        UNROLL for (int i = 0; i < 4; ++i) {
          pin_register(high[quarter][0][i]);
          if constexpr (kSplits) pin_register(low[quarter][i]);
        }
      }
      const u64 b = wgmma_operand(shared_address(stage_at(cursor.stage)) + kABytes);
      wgmma_begin();
      UNROLL for (int quarter = 0; quarter < 4; ++quarter) {
        if constexpr (kSplits) {
          wgmma<float>(main[0], high[quarter][0], b + quarter * 2, quarter > 0);
          wgmma<float>(corrections[0], low[quarter], b + quarter * 2, step > 0 || quarter > 0);
          wgmma<float>(corrections[0], high[quarter][0], b + kBBytes / 16 + quarter * 2, true);
        } else {
          wgmma<float>(sums[0], high[quarter][0], b + quarter * 2, step > 0 || quarter > 0);
        }
      }
      wgmma_commit();
      await_wgmma_sums(kSplits ? main : sums);
      release(cursor.stage);
      UNROLL for (int i = 0; kSplits && i < Tiling::kAcross * 4; ++i) sums[0][i / 4][i % 4] += main[0][i / 4][i % 4];
    }
    if constexpr (kSplits) {
      await_wgmma_sums(corrections);
      apply_corrections(sums[0], corrections[0]);
    }
  }

  const Params& p_;
  int rank_;
  Stretch steps_;
};
