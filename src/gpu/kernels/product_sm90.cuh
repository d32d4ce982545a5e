// Products and implicit-GEMM convolutions with packed fp16 or bf16 weights on sm_90. One warpgroup loads; the others
// multiply with wgmma. A block stays for as many tiles as fall to it, and with two teams one multiplies while the
// other runs its epilogue. Shared memory holds the stages, the exchange of partial sums, and the barriers.
#pragma once

#include "product_output.cuh"

constexpr int kWarpgroup = 4 * kWarpSize;

template <class K, class Params>
class Sm90Product {
  using Tiling = WarpTiling<K>;
  static constexpr int kTeamThreads = Tiling::kWarps * kWarpSize;
  static constexpr int kABytes = K::kRows * kTileRowBytes;
  static constexpr int kBBytes = K::kColumns * kTileRowBytes;
  static constexpr int kStageBytes = kABytes + kBBytes;
  static constexpr int kBarrierBytes = 8;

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
        barrier_init(filled(stage), kWarpgroup + 1);
        barrier_init(emptied(stage), Tiling::kWarps);
      }
      for (int team = 0; team < K::kTeams; ++team) barrier_init(turn(team), Tiling::kWarps);
      if constexpr (K::kCluster > 1) TileOutput<K, Params>::expect_partial_sums(exchanged(), rank_);
      publish_barriers();
    }
    sync_block();
    if constexpr (K::kCluster > 1) cluster_arrive();
    // Through a shuffle, so that the compiler knows the whole warp to agree.
    const int warp = shuffle_bits(threadIdx.x / kWarpSize, 0);
    if (warp < 4) {
      if constexpr (K::kTeamRegisters > 0) shrink_registers<K::kLoaderRegisters>();
      load_tiles();
    } else {
      if constexpr (K::kTeamRegisters > 0) grow_registers<K::kTeamRegisters>();
      multiply_tiles((warp - 4) / Tiling::kWarps, (warp - 4) % Tiling::kWarps);
    }
  }

 private:
  DEVICE static char* stage_at(int stage) { return shared_memory() + stage * kStageBytes; }
  DEVICE static u32 filled(int stage) {
    return shared_address(stage_at(K::kStages)) + K::kExchangeBytes + stage * kBarrierBytes;
  }
  DEVICE static u32 emptied(int stage) { return filled(K::kStages + stage); }
  DEVICE static u32 turn(int team) { return emptied(K::kStages + team); }
  DEVICE static u32 exchanged() { return turn(K::kTeams); }

  DEVICE void load_weights(At origin, int step, int stage) const {
    barrier_arrive_expecting(filled(stage), kBBytes);
    copy_bulk(shared_address(stage_at(stage)) + kABytes, packed_tile<K>(p_, origin, steps_.first + step), kBBytes,
              filled(stage));
  }

  // While the previous kernel runs: the first stages' weights to shared memory, and the rest as far as L2.
  DEVICE void load_weights_early(At origin) const {
    for (int step = threadIdx.x; step < steps_.count; step += kWarpgroup) {
      if (step < K::kStages)
        load_weights(origin, step, step);
      else if (origin.row == 0)
        prefetch_bulk(packed_tile<K>(p_, origin, steps_.first + step), kBBytes);
    }
  }

  DEVICE void load_tiles() const {
    Cursor cursor;
    Position tile = blockIdx.x / K::kCluster;
    int early = K::kStages;
    do {
      const At origin = tile_origin<K>(p_, tile);
      if (early > 0) load_weights_early(origin);
      const TileLoader<K, typename K::A, K::kRows, kWarpgroup, false> a(p_, threadIdx.x, origin.batch, origin.row,
                                                                        K::rows(p_));
      if (early > 0) {
        await_inputs(p_.reporter);
      }
      NO_UNROLL for (int step = 0; step < steps_.count; ++step, cursor.advance()) {
        if (step >= early) {
          barrier_wait(emptied(cursor.stage), cursor.lap ^ 1);
          if (threadIdx.x == 0) load_weights(origin, step, cursor.stage);
        }
        a.load(p_, stage_at(cursor.stage), steps_.first + step);
        barrier_arrive_after_copies(filled(cursor.stage));
      }
      early = 0;
      tile += gridDim.x;
    } while (K::kPersistent && tile < K::tiles(p_));
    // A thread's copies must land before it ends.
    commit_copies();
    wait_for_copies<0>();
  }

  DEVICE void multiply_tiles(int team, int warp) const {
    Cursor cursor;
    cursor.skip(team * steps_.count);
    u32 round = 0;
    await_inputs(p_.reporter);
    for (Position tile = blockIdx.x / K::kCluster + team * gridDim.x; tile < K::tiles(p_);
         tile += K::kTeams * gridDim.x, round ^= 1) {
      TileOutput<K, Params> output(p_, tile_origin<K>(p_, tile), warp, rank_);
      typename Tiling::Sums sums;
      if constexpr (K::kTeams > 1) barrier_wait(turn(team), round ^ (team == 0 ? 1 : 0));
      multiply_tile(sums, cursor, team, warp);
      output.finish(sums, stage_at(K::kStages), exchanged());
      if constexpr (!K::kPersistent) break;
      if constexpr (K::kTeams > 1) cursor.skip((K::kTeams - 1) * steps_.count);
    }
  }

  DEVICE void multiply_tile(typename Tiling::Sums& sums, Cursor& cursor, int team, int warp) const {
    const bool speaks_for_warp = threadIdx.x % kWarpSize == 0;
    int previous = 0;
    NO_UNROLL for (int step = 0; step < steps_.count; ++step, cursor.advance()) {
      barrier_wait(filled(cursor.stage), cursor.lap);
      fence_for_wgmma_operands();
      const u32 stage = shared_address(stage_at(cursor.stage));
      wgmma_begin();
      UNROLL for (int quarter = 0; quarter < 4; ++quarter) {
        UNROLL for (int i = 0; i < Tiling::kDown; ++i) {
          wgmma<typename K::Element>(sums[i], stage + Tiling::first_row(warp / 4 * 4, i) * kTileRowBytes + quarter * 32,
                                     stage + kABytes + quarter * 32, step > 0 || quarter > 0);
        }
      }
      wgmma_commit();
      wgmma_wait<1>();
      if (step > 0 && speaks_for_warp) barrier_arrive(emptied(previous));
      previous = cursor.stage;
    }
    if (K::kTeams > 1 && speaks_for_warp) barrier_arrive(turn(1 - team));
    wgmma_wait<0>();
    if (K::kPersistent && speaks_for_warp) barrier_arrive(emptied(previous));
    UNROLL for (auto& blocks : sums) {
      UNROLL for (auto& block : blocks) { UNROLL for (float& sum : block) pin_register(sum); }
    }
  }

  const Params& p_;
  int rank_;
  Stretch steps_;
};
