// Stands in for src/gpu/kernels/ptx_sm90.cuh.
#pragma once

#include "ptx.cuh"

DEVICE void barrier_init(u32 barrier, int arrivals) { machine->mbarrier_init(barrier, arrivals); }
DEVICE void publish_barriers() {}
DEVICE void barrier_arrive(u32 barrier) { machine->mbarrier_arrive(barrier, 0); }
DEVICE void barrier_arrive_in_block(u32 barrier) { machine->mbarrier_arrive(barrier, 0); }
DEVICE void barrier_arrive_expecting(u32 barrier, u32 bytes) { machine->mbarrier_arrive(barrier, bytes); }
DEVICE void barrier_arrive_after_copies(u32 barrier) { machine->cp_async_arrive(barrier); }
DEVICE void barrier_wait(u32 barrier, u32 parity) { machine->mbarrier_wait(barrier, parity); }

template <int kBlocks>
DEVICE u32 in_receiver(u32 address, int rank) {
  return kBlocks == 1 ? address : machine->mapa(address, rank);
}
template <int kBlocks = 1>
DEVICE void copy_bulk(u32 target, const void* source, u32 bytes, u32 barrier) {
  for (int rank = 0; rank < kBlocks; ++rank) {
    machine->cp_async_bulk(in_receiver<kBlocks>(target, rank), source, bytes, in_receiver<kBlocks>(barrier, rank));
  }
}
template <int kBlocks>
DEVICE void copy_box(u32 target, const TensorMap* map, int column, int row, u32 barrier) {
  for (int rank = 0; rank < kBlocks; ++rank) {
    machine->cp_async_bulk_tensor(in_receiver<kBlocks>(target, rank), map, column, row,
                                  in_receiver<kBlocks>(barrier, rank));
  }
}
DEVICE void prefetch_tensor_map(const TensorMap*) {}
DEVICE void prefetch_bulk(const void*, u32) {}

DEVICE void cluster_arrive() { machine->cluster_arrive(); }
DEVICE void cluster_wait() { machine->cluster_wait(); }
DEVICE u32 address_in_block(u32 address, u32 rank) { return machine->mapa(address, rank); }
DEVICE void send_to_block(u32 target, const Pack<u32, 4>& words, u32 barrier) {
  machine->st_async(target, &words, sizeof words, barrier);
}

template <int kRegisters>
DEVICE void shrink_registers() {
  static_assert(kRegisters >= 24 && kRegisters <= 256 && kRegisters % 8 == 0);
  machine->sync_warp();
}
template <int kRegisters>
DEVICE void grow_registers() {
  shrink_registers<kRegisters>();
}

DEVICE void fence_for_wgmma_operands() {}
DEVICE void wgmma_begin() { machine->sync_warp(); }
DEVICE void wgmma_commit() { machine->wgmma_commit(); }
template <int kPending>
DEVICE void wgmma_wait() {
  machine->wgmma_wait(kPending);
}

DEVICE u64 wgmma_operand(u32 address) { return address / 16; }
DEVICE u32 as_emulated(u64 operand) { return operand * 16; }
DEVICE const u32* as_emulated(const u32* registers) { return registers; }

// `a` is a wgmma_operand, or four registers.
template <class Element, class Sum, int kBlocks, class A>
DEVICE void wgmma(Sum (&sums)[kBlocks][4], const A& a, u64 b, u32 accumulate) {
  static_assert(kBlocks <= 32);
  machine->wgmma(kOperands<Element>, reinterpret_cast<float*>(sums[0]), kBlocks * 8, as_emulated(a), as_emulated(b),
                 accumulate != 0);
}
template <class Element>
DEVICE void wgmma_transposed(float (&sums)[8][4], const u32 (&a)[4], u64 b) {
  machine->wgmma_transposed(kOperands<Element>, sums[0], a, as_emulated(b));
}
