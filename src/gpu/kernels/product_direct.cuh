// Products and convolutions that are bound by latency. A block's packed weights stay in shared memory, where they
// arrive while the previous kernel runs. Activations go straight from L2 into the tensor cores' registers, kStages
// steps ahead. Shared memory holds the weights, then the exchange of partial sums and two barriers.
#pragma once

#include "product_math.cuh"

template <class K, class Math, class Params>
class DirectProduct {
  using Tiling = WarpTiling<K>;
  using Element = typename K::Element;
  using A = typename K::A;
  static constexpr int kSteps = K::kStepsOfPart;
  static constexpr int kBBytes = K::kColumns * K::kColumnBytes;
  static constexpr int kWeightBytes = K::kSlices * kSteps * kBBytes;
  // A thread reads one chunk out of each run of four along K. The weights are packed in the order that this gives.
  static constexpr int kInChunk = kChunkBytes / sizeof(Element);
  static constexpr int kInRun = 4 * kInChunk;
  static constexpr int kRunsInStep = 2;
  static constexpr int kInStep = kRunsInStep * kInRun;
  static constexpr int kUnbroken = A::kUnbroken < kInStep ? A::kUnbroken : kInStep;
  static constexpr int kRuns = kSteps * kRunsInStep - (K::kLastRunIsEmpty ? 1 : 0);
  static constexpr int kPieces = kInChunk / A::kVector;
  static constexpr int kWordsInPiece = 4 / kPieces;
  static constexpr int kRowsOfThread = Tiling::kDown * 2;
  static constexpr Index kOutside = -1;
  using Piece = Pack<u32, kWordsInPiece>;

 public:
  DEVICE explicit DirectProduct(const Params& p)
      : p_(p),
        rank_(blockIdx.x % K::kCluster),
        // Through a shuffle, so that the compiler knows the whole warp to agree.
        slice_(K::kSlices == 1 ? 0 : shuffle_bits(threadIdx.x / kWarpSize / Tiling::kWarps, 0)),
        warp_(threadIdx.x / kWarpSize % Tiling::kWarps),
        origin_(tile_origin<K>(p, blockIdx.x / K::kCluster)) {}

  DEVICE void run() {
    load_weights();
    TileOutput<K, Params> output(p_, origin_, threadIdx.x / kWarpSize, rank_);
    UNROLL for (int row = 0; row < kRowsOfThread; ++row) {
      const Position position = origin_.row + Tiling::first_row(warp_, row / 2) + row % 2 * 8 + lane() / 4;
      rows_[row] = A::row(p_, At{origin_.batch, lesser(position, K::rows(p_) - 1), 0});
      starts_[row] =
          A::data(p_) + (kUnbroken == 0 ? rows_[row].offset + Index(first_depth() + lane() % 4 * kInChunk) : 0);
      compute_now(reinterpret_cast<i64>(starts_[row]));
    }
    UNROLL for (int step = 0; step < K::kStages; ++step) locate(step, true);
    // The next kernel's weights would delay these loads, so it starts once they are on their way.
    await_inputs(p_.reporter, false);
    UNROLL for (int step = 0; step < K::kStages; ++step) load_activations(step);
    output.start();
    let_next_kernel_launch();
    await_weights();

    Math math;
    UNROLL for (int step = 0; step < kSteps; ++step) {
      multiply(math, step);
      // The registers of a wgmma are free only once it has finished. Without this wait, the assembler would also make
      // the first wgmma wait for the last load.
      if constexpr (K::kWgmma) wgmma_wait<1>();
      const int next = step + K::kStages - (K::kWgmma ? 1 : 0);
      if (next >= K::kStages && next < kSteps) {
        locate(next, false);
        load_activations(next);
      }
    }
    if constexpr (K::kWgmma) await_wgmma_sums(math.sums);
    math.settle();
    output.finish(math.sums, shared_memory() + kWeightBytes, exchanged());
  }

 private:
  DEVICE static int lane() { return threadIdx.x % kWarpSize; }
  DEVICE static u32 exchanged() { return shared_address(shared_memory()) + kWeightBytes + K::kExchangeBytes; }
  DEVICE static u32 loaded() { return exchanged() + kBarrierBytes; }

  DEVICE void load_weights() const {
    constexpr int kStepsOfBlock = K::kSlices * kSteps;
    const u32 weights = shared_address(shared_memory());
    if constexpr (K::kBulkCopies) {
      if (threadIdx.x == 0) {
        barrier_init(loaded(), 1);
        if constexpr (K::kCluster > 1) TileOutput<K, Params>::expect_partial_sums(exchanged(), rank_);
        publish_barriers();
        barrier_arrive_expecting(loaded(), kWeightBytes);
        NO_UNROLL for (int step = 0; step < kStepsOfBlock; ++step) {
          copy_bulk(weights + step * kBBytes, packed_tile<K>(p_, origin_, rank_ * kStepsOfBlock + step), kBBytes,
                    loaded());
        }
      }
      sync_block();
      if constexpr (K::kCluster > 1) cluster_arrive();
    } else {
      _Pragma("unroll 8") for (u32 at = threadIdx.x * kChunkBytes; at < kWeightBytes; at += K::kThreads * kChunkBytes) {
        copy_async<kChunkBytes>(weights + at, packed_tile<K>(p_, origin_, at / kBBytes) + at % kBBytes, true);
      }
      commit_copies();
    }
  }

  DEVICE static void await_weights() {
    if constexpr (K::kBulkCopies) {
      barrier_wait(loaded(), 0);
    } else {
      wait_for_copies<0>();
      sync_block();
    }
  }

  template <class Visit>
  DEVICE static void for_each_piece(int step, Visit visit) {
    UNROLL for (int run = 0; run < kRunsInStep; ++run) {
      if (step * kRunsInStep + run >= kRuns) continue;
      UNROLL for (int piece = 0; piece < kPieces; ++piece) {
        UNROLL for (int row = 0; row < kRowsOfThread; ++row) visit(run, piece, row);
      }
    }
  }
  DEVICE Position first_depth() const { return (rank_ * K::kSlices + slice_) * kSteps * kInStep; }
  DEVICE static int in_step(int run, int piece) { return run * kInRun + piece * A::kVector; }

  // A window's offsets take many instructions, which are free while the previous kernel runs. Pieces in one unbroken
  // stretch share theirs.
  DEVICE void locate(int step, bool now) {
    if constexpr (kUnbroken > 0) {
      for_each_piece(step, [&](int run, int piece, int row) {
        const int own = lane() % 4 * kInChunk;
        const Position k = first_depth() + step * kInStep + in_step(run, piece) / kUnbroken * kUnbroken +
                           (kUnbroken < kInRun ? own / kUnbroken * kUnbroken : 0);
        const auto tap = A::tap(p_, k);
        const bool valid = (K::kWholeSteps || k < K::depth(p_)) & is_inside<A>(p_, rows_[row], tap);
        Index& offset = offsets_[step][run][piece][row];
        offset = valid ? rows_[row].offset + own % kUnbroken + tap.offset : kOutside;
        if (now) compute_now(offset);
      });
    }
  }

  DEVICE void load_activations(int step) {
    for_each_piece(step, [&](int run, int piece, int row) {
      const Element* source = starts_[row];
      bool valid = true;
      if constexpr (kUnbroken > 0) {
        const Index offset = offsets_[step][run][piece][row];
        source = source + offset + in_step(run, piece) % kUnbroken;
        valid = offset != kOutside;
      } else {
        const int k = step * kInStep + in_step(run, piece);
        source += k;
        valid = K::kWholeSteps || step + 1 < kSteps || first_depth() + lane() % 4 * kInChunk + k < K::depth(p_);
      }
      Piece& target = pieces_[step][run][row][piece];
      target = {};
      if (valid) target = load_now<kWordsInPiece>(source);
    });
  }

  DEVICE void multiply(Math& math, int step) const {
    const char* weights = shared_memory() + slice_ * kSteps * kBBytes;
    u32 a[4][Tiling::kDown][4];
    const int quarters = lesser(4, (kRuns - step * kRunsInStep) * 2);
    UNROLL for (int i = 0; i < 4 * Tiling::kDown; ++i) {
      const int quarter = i / Tiling::kDown;
      if (quarter >= quarters) continue;
      auto& fragment = a[quarter][i % Tiling::kDown];
      UNROLL for (int j = 0; j < 4; ++j) {
        const int word = quarter % 2 * 2 + j / 2;
        fragment[j] =
            pieces_[step][quarter / 2][i % Tiling::kDown * 2 + j % 2][word / kWordsInPiece][word % kWordsInPiece];
      }
      if constexpr (K::kWgmma) {
        Math::round(fragment);
        UNROLL for (u32& word : fragment) pin_register(word);
      }
    }
    if constexpr (K::kWgmma) wgmma_begin();
    UNROLL for (int quarter = 0; quarter < 4; ++quarter) {
      if (quarter >= quarters) continue;
      if constexpr (K::kWgmma) {
        UNROLL for (int i = 0; i < Tiling::kDown; ++i) {
          wgmma<Element>(math.sums[i], a[quarter][i],
                         wgmma_operand(shared_address(weights)) + (step * kBBytes + quarter * 32) / 16,
                         step > 0 || quarter > 0);
        }
      } else {
        math.multiply_quarter(a[quarter], weights + step * kBBytes, warp_, quarter);
      }
    }
    if constexpr (K::kWgmma) wgmma_commit();
  }

  const Params& p_;
  int rank_;
  int slice_;
  int warp_;
  At origin_;
  Site<A::kSpatial> rows_[kRowsOfThread];
  const Element* starts_[kRowsOfThread];
  Index offsets_[kSteps][kRunsInStep][kPieces][kRowsOfThread];
  Piece pieces_[kSteps][kRunsInStep][kRowsOfThread][kPieces];
};
