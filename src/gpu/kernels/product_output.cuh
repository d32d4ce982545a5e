// From a product's accumulators to its epilogue. Where K is split, over the blocks of a cluster or over slices of one
// block, the partial sums are dealt out through shared memory and each warp finishes its share.
#pragma once

#include "element.cuh"
#include "product_tile.cuh"
#include "ptx_sm90.cuh"
#include "row_moments.cuh"

// How warps divide a tile: each holds kDown x kAcross blocks of 16 x 8, in the tensor cores' register layout.
template <class K>
struct WarpTiling {
  static constexpr int kWarps = K::kWarpsDown * K::kWarpsAcross;
  static constexpr int kDown = K::kRows / 16 / K::kWarpsDown;
  static constexpr int kAcross = K::kColumns / 8 / K::kWarpsAcross;
  using Sums = typename K::Epilogue::Anchor[kDown][kAcross][4];
  DEVICE static int first_row(int warp, int block) { return (block * K::kWarpsDown + warp % K::kWarpsDown) * 16; }
  DEVICE static int first_column(int warp) { return warp / K::kWarpsDown * kAcross * 8; }
};

template <class Sum, int kDown, int kAcross>
DEVICE void await_wgmma_sums(Sum (&sums)[kDown][kAcross][4]) {
  wgmma_wait<0>();
  UNROLL for (int i = 0; i < kDown * kAcross * 4; ++i) pin_register(sums[i / 4 / kAcross][i / 4 % kAcross][i % 4]);
}

// The unit of work is a strip: 8 rows by 32 columns of one warp, so 8 neighbouring columns for each thread.
template <class K, class Params>
class TileOutput {
  using Tiling = WarpTiling<K>;
  using Epilogue = typename K::Epilogue;
  using Sum = typename Epilogue::Anchor;
  using Strip = Pack<Sum, 8>;
  static constexpr int kPieces = 8 / Epilogue::kLanes;
  static constexpr int kParts = K::kCluster * K::kSlices;
  static constexpr int kStripsDown = Tiling::kDown * 2;
  static constexpr int kStripsOfWarp = kStripsDown * Tiling::kAcross / 4;
  static constexpr int kStrips = kStripsOfWarp * Tiling::kWarps;
  static constexpr int kStripBytes = sizeof(Strip) * kWarpSize;
  // Strips are finished in groups that share their columns.
  static constexpr int kInGroup = kParts == 1 ? kStripsDown : 1;
  static constexpr int kGroups = kParts == 1 ? kStripsOfWarp / kStripsDown : ceil_div(kStrips, kParts* Tiling::kWarps);
  static constexpr int kDistinctRows = kParts == 1 ? kInGroup : kGroups;

 public:
  // One thread calls this before the cluster's barrier.
  DEVICE static void expect_partial_sums(u32 barrier, int rank) {
    barrier_init(barrier, 1);
    barrier_arrive_expecting(barrier, (kStrips - rank + K::kCluster - 1) / K::kCluster * kParts * kStripBytes);
  }

  // Starts the epilogue's loads of weights. `warp` counts through all slices.
  DEVICE TileOutput(const Params& p, At origin, int warp, int rank) : p_(p), origin_(origin), warp_(warp), rank_(rank) {
    UNROLL for (int group = 0; group < kGroups; ++group) {
      if (group < K::kColumnsAhead)
        fetch_columns(group);
      else if (!K::kPersistent)
        Epilogue::prefetch_column(p_, nearest_place(group, 0, 0));
    }
    if constexpr (K::kCluster > 1) cluster_wait();
  }

  // Starts its loads of activations, so that they travel while the product runs.
  DEVICE void start() {
    if constexpr (K::Norm::kWidth > 0) {
      UNROLL for (int row = 0; row < kDistinctRows; ++row) {
        partial_moments_[row].start(
            K::Norm::moments(p_, kParts == 1 ? nearest_place(0, row, 0) : nearest_place(row, 0, 0)));
      }
      if constexpr (!K::kHoldsPartialMoments) settle_moments();
    }
    UNROLL for (int group = 0; group < lesser(kGroups, K::kGroupsAhead); ++group) fetch(group);
  }

  DEVICE void finish(const typename Tiling::Sums& sums, char* exchange, u32 barrier) {
    if constexpr (kParts > 1) deal_out(sums, exchange, barrier);
    if constexpr (K::Norm::kWidth > 0 && K::kHoldsPartialMoments) settle_moments();
    if constexpr (K::kCluster > 1)
      barrier_wait(barrier, 0);
    else if constexpr (kParts > 1)
      sync_group(kExchangeBarrier, Tiling::kWarps * K::kSlices * kWarpSize);
    UNROLL for (int group = 0; group < kGroups; ++group) {
      if (group + K::kGroupsAhead < kGroups) fetch(group + K::kGroupsAhead);
      if (group + K::kColumnsAhead < kGroups) fetch_columns(group + K::kColumnsAhead);
      if (kParts > 1 && strip_number(group, 0) >= kStrips) continue;
      UNROLL for (int i = 0; i < kInGroup; ++i) {
        const Strip strip = kParts > 1 ? gather(exchange, slot(group)) : strip_of(sums, group * kInGroup + i);
        UNROLL for (int piece = 0; piece < kPieces; ++piece) finish_piece(strip, group, i, piece);
      }
    }
  }

 private:
  DEVICE static int lane() { return threadIdx.x % kWarpSize; }
  DEVICE int slot(int group) const { return group * Tiling::kWarps * K::kSlices + warp_; }
  DEVICE int strip_number(int group, int i) const {
    return kParts > 1 ? slot(group) * K::kCluster + rank_ : warp_ * kStripsOfWarp + group * kInGroup + i;
  }

  DEVICE At place(int group, int i, int piece) const {
    const u32 number = strip_number(group, i);
    const int warp = kParts > 1 ? number / kStripsOfWarp : warp_;
    const int own = kParts > 1 ? number % kStripsOfWarp : group * kInGroup + i;
    return {origin_.batch, origin_.row + Tiling::first_row(warp, own % kStripsDown / 2) + own % 2 * 8 + lane() / 4,
            origin_.column + Tiling::first_column(warp) + own / kStripsDown * kColumnGroup + lane() % 4 * 8 +
                piece * Epilogue::kLanes};
  }
  DEVICE At nearest_place(int group, int i, int piece) const {
    const At at = place(group, i, piece);
    const bool inside = K::kWholeColumns && kParts == 1;
    return {at.batch, lesser(at.row, K::rows(p_) - 1),
            inside ? at.column : lesser<Position>(at.column, K::columns(p_) - Epilogue::kLanes)};
  }

  DEVICE void finish_piece(const Strip& strip, int group, int i, int piece) const {
    Pack<Sum, Epilogue::kLanes> values;
    UNROLL for (int lane = 0; lane < Epilogue::kLanes; ++lane) values[lane] = strip[piece * Epilogue::kLanes + lane];
    const At at = place(group, i, piece);
    const bool inside = at.row < K::rows(p_) && (K::kWholeColumns || at.column < K::columns(p_));
    const auto run = [&] {
      return Epilogue::finish(p_, at, fetched_[group][i][piece], columns_[group][piece], values,
                              moments_[kParts == 1 ? i : group]);
    };
    if constexpr (K::kStoresMoments) {
      Pack<float, 8> row{};
      if (inside) row = run();
      const Pack<float, 2> moments = partial_moments(row);
      if (inside && lane() % 4 == 0) store<2>(K::moments(p_, at) + at.column / kColumnGroup * 2, moments);
    } else if (inside) {
      run();
    }
  }

  DEVICE void settle_moments() {
    UNROLL for (int row = 0; row < kDistinctRows; ++row) moments_[row] = partial_moments_[row].finish(p_.reporter);
  }

  DEVICE void fetch(int group) {
    UNROLL for (int i = 0; i < kInGroup; ++i) {
      UNROLL for (int piece = 0; piece < kPieces; ++piece) fetched_[group][i][piece] =
          Epilogue::fetch(p_, nearest_place(group, i, piece));
    }
  }
  DEVICE void fetch_columns(int group) {
    UNROLL for (int piece = 0; piece < kPieces; ++piece) columns_[group][piece] =
        Epilogue::fetch_column(p_, nearest_place(group, 0, piece));
  }

  DEVICE static Strip strip_of(const typename Tiling::Sums& sums, int own) {
    Strip strip;
    UNROLL for (int i = 0; i < 8; ++i) strip[i] =
        sums[own % kStripsDown / 2][own / kStripsDown * 4 + i / 2][own % 2 * 2 + i % 2];
    return strip;
  }

  DEVICE static int exchange_offset(int slot, int part, int half) {
    return (slot * kParts + part) * kStripBytes + (half * kWarpSize + lane()) * sizeof(Pack<Sum, 4>);
  }

  DEVICE void deal_out(const typename Tiling::Sums& sums, char* exchange, u32 barrier) const {
    const int part = rank_ * K::kSlices + warp_ / Tiling::kWarps;
    UNROLL for (int own = 0; own < kStripsOfWarp; ++own) {
      const u32 number = warp_ % Tiling::kWarps * kStripsOfWarp + own;
      const Strip s = strip_of(sums, own);
      UNROLL for (int half = 0; half < 2; ++half) {
        char* target = exchange + exchange_offset(number / K::kCluster, part, half);
        const Pack<Sum, 4> four = {{s[half * 4], s[half * 4 + 1], s[half * 4 + 2], s[half * 4 + 3]}};
        if constexpr (K::kCluster > 1) {
          const u32 owner = number % K::kCluster;
          send_to_block(address_in_block(shared_address(target), owner), with_same_bytes<Pack<u32, 4>>(four),
                        address_in_block(barrier, owner));
        } else {
          *reinterpret_cast<Pack<Sum, 4>*>(target) = four;
        }
      }
    }
  }

  // Parts are added in order, so the result is the same on every run.
  DEVICE static Strip gather(const char* exchange, int slot) {
    Strip total{};
    UNROLL for (int part = 0; part < kParts; ++part) {
      UNROLL for (int half = 0; half < 2; ++half) {
        const auto partial = *reinterpret_cast<const Pack<Sum, 4>*>(exchange + exchange_offset(slot, part, half));
        UNROLL for (int i = 0; i < 4; ++i) total[half * 4 + i] = op::add(total[half * 4 + i], partial[i]);
      }
    }
    return total;
  }

  static constexpr int kExchangeBarrier = 15;
  const Params& p_;
  At origin_;
  int warp_;
  int rank_;
  typename Epilogue::Fetched fetched_[kGroups][kInGroup][kPieces];
  typename Epilogue::Columns columns_[kGroups][kPieces];
  MomentsFetch<typename K::Norm> partial_moments_[kDistinctRows];
  RowMoments moments_[kDistinctRows] = {};
};
