// Thin wrappers around the PTX that starts with sm_90: barriers in shared memory, bulk copies, clusters and wgmma.
#pragma once

#include "ptx.cuh"

DEVICE void barrier_init(u32 barrier, int arrivals) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}
// Makes new barriers visible to the copy engine and, after the next cluster barrier, to other blocks.
DEVICE void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;" ::: "memory");
}
DEVICE void barrier_arrive(u32 barrier) {
  asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(barrier) : "memory");
}
// The address comes from address_in_block.
DEVICE void barrier_arrive_in_block(u32 barrier) {
  asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(barrier) : "memory");
}
DEVICE void barrier_arrive_expecting(u32 barrier, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}
// One of the counted arrivals, made once this thread's earlier copy_async calls have landed.
DEVICE void barrier_arrive_after_copies(u32 barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(barrier) : "memory");
}
// Waits for the end of the phase of this parity. A new barrier lets parity 1 through.
DEVICE void barrier_wait(u32 barrier, u32 parity) {
  asm volatile(
      "{.reg .pred done; AGAIN: mbarrier.try_wait.parity.shared.b64 done, [%0], %1; @!done bra AGAIN;}" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

// With more than one block, these copy to the same place in each of the cluster's, and signal each one's barrier.
template <int kBlocks = 1>
DEVICE void copy_bulk(u32 target, const void* source, u32 bytes, u32 barrier) {
#define GLOWPLUG_COPY(modifier, mask)                                                       \
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes" modifier \
               " [%0], [%1], %2, [%3]" mask ";" ::"r"(target),                              \
               "l"(source), "r"(bytes), "r"(barrier), "h"(u16((1 << kBlocks) - 1))          \
               : "memory")
  if constexpr (kBlocks == 1) GLOWPLUG_COPY("", "");
  if constexpr (kBlocks > 1) GLOWPLUG_COPY(".multicast::cluster", ", %4");
#undef GLOWPLUG_COPY
}
template <int kBlocks>
DEVICE void copy_box(u32 target, const TensorMap* map, int column, int row, u32 barrier) {
#define GLOWPLUG_COPY(modifier, mask)                                                                 \
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes" modifier \
               " [%0], [%1, {%2, %3}], [%4]" mask ";" ::"r"(target),                                  \
               "l"(map), "r"(column), "r"(row), "r"(barrier), "h"(u16((1 << kBlocks) - 1))            \
               : "memory")
  if constexpr (kBlocks == 1) GLOWPLUG_COPY("", "");
  if constexpr (kBlocks > 1) GLOWPLUG_COPY(".multicast::cluster", ", %5");
#undef GLOWPLUG_COPY
}
DEVICE void prefetch_tensor_map(const TensorMap* map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory");
}
DEVICE void prefetch_bulk(const void* source, u32 bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(source), "r"(bytes) : "memory");
}

// Every thread of the cluster arrives once, and those that go on to touch another block wait first.
DEVICE void cluster_arrive() { asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory"); }
DEVICE void cluster_wait() { asm volatile("barrier.cluster.wait.aligned;" ::: "memory"); }
DEVICE u32 address_in_block(u32 address, u32 rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}
// Both addresses come from address_in_block. The barrier counts the 16 bytes.
DEVICE void send_to_block(u32 target, const Pack<u32, 4>& words, u32 barrier) {
  asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1,%2,%3,%4}, [%5];" ::"r"(target),
               "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]), "r"(barrier)
               : "memory");
}

template <int kRegisters>
DEVICE void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}
template <int kRegisters>
DEVICE void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

// Lets wgmma see what ordinary stores and copy_async wrote to shared memory.
DEVICE void fence_for_wgmma_operands() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }
DEVICE void wgmma_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int kPending>
DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// `c` is the constraint of the sums' registers.
#define GLOWPLUG_BLOCK(c, i) c(sums[i][0]), c(sums[i][1]), c(sums[i][2]), c(sums[i][3])
#define GLOWPLUG_GROUP(c, i) \
  GLOWPLUG_BLOCK(c, i), GLOWPLUG_BLOCK(c, i + 1), GLOWPLUG_BLOCK(c, i + 2), GLOWPLUG_BLOCK(c, i + 3)
#define GLOWPLUG_NAMES_32 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15"
#define GLOWPLUG_NAMES_64 GLOWPLUG_NAMES_32 ",%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define GLOWPLUG_NAMES_96 GLOWPLUG_NAMES_64 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47"
#define GLOWPLUG_NAMES_128 GLOWPLUG_NAMES_96 ",%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define GLOWPLUG_NAMES_160 GLOWPLUG_NAMES_128 ",%64,%65,%66,%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79"
#define GLOWPLUG_NAMES_192 GLOWPLUG_NAMES_160 ",%80,%81,%82,%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95"
#define GLOWPLUG_NAMES_224 \
  GLOWPLUG_NAMES_192 ",%96,%97,%98,%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111"
#define GLOWPLUG_NAMES_256 \
  GLOWPLUG_NAMES_224 ",%112,%113,%114,%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127"
#define GLOWPLUG_SUMS_32(c) GLOWPLUG_GROUP(c, 0)
#define GLOWPLUG_SUMS_64(c) GLOWPLUG_SUMS_32(c), GLOWPLUG_GROUP(c, 4)
#define GLOWPLUG_SUMS_96(c) GLOWPLUG_SUMS_64(c), GLOWPLUG_GROUP(c, 8)
#define GLOWPLUG_SUMS_128(c) GLOWPLUG_SUMS_96(c), GLOWPLUG_GROUP(c, 12)
#define GLOWPLUG_SUMS_160(c) GLOWPLUG_SUMS_128(c), GLOWPLUG_GROUP(c, 16)
#define GLOWPLUG_SUMS_192(c) GLOWPLUG_SUMS_160(c), GLOWPLUG_GROUP(c, 20)
#define GLOWPLUG_SUMS_224(c) GLOWPLUG_SUMS_192(c), GLOWPLUG_GROUP(c, 24)
#define GLOWPLUG_SUMS_256(c) GLOWPLUG_SUMS_224(c), GLOWPLUG_GROUP(c, 28)
// The operands after the sums are numbered `add`, `right` and `a0` to `a3`.
#define GLOWPLUG_WGMMA_OF(n, types, c, options, add, right, left, ...)                                      \
  asm volatile("{.reg .pred add; setp.ne.b32 add, %" #add ", 0; wgmma.mma_async.sync.aligned.m64n" #n types \
               " {" GLOWPLUG_NAMES_##n "}, " left ", %" #right ", add" options ";}"                         \
               : GLOWPLUG_SUMS_##n(c)                                                                       \
               : "r"(accumulate), "l"(b), __VA_ARGS__)
#define GLOWPLUG_WGMMA(n, transposes, ...)                                               \
  if constexpr (kBlocks * 8 == n && kSame<Element, half>)                                \
    GLOWPLUG_WGMMA_OF(n, "k16.f32.f16.f16", "+f", ", 1, 1, " transposes, __VA_ARGS__);   \
  if constexpr (kBlocks * 8 == n && kSame<Element, bfloat>)                              \
    GLOWPLUG_WGMMA_OF(n, "k16.f32.bf16.bf16", "+f", ", 1, 1, " transposes, __VA_ARGS__); \
  if constexpr (kBlocks * 8 == n && kSame<Element, float>)                               \
    GLOWPLUG_WGMMA_OF(n, "k8.f32.tf32.tf32", "+f", ", 1, 1", __VA_ARGS__);               \
  if constexpr (kBlocks * 8 == n && kSame<Element, float8e4m3fn>)                        \
    GLOWPLUG_WGMMA_OF(n, "k32.f32.e4m3.e4m3", "+f", ", 1, 1", __VA_ARGS__);              \
  if constexpr (kBlocks * 8 == n && kSame<Element, float8e5m2>)                          \
    GLOWPLUG_WGMMA_OF(n, "k32.f32.e5m2.e5m2", "+f", ", 1, 1", __VA_ARGS__);              \
  if constexpr (kBlocks * 8 == n && kSame<Element, i8>) GLOWPLUG_WGMMA_OF(n, "k32.s32.s8.s8", "+r", "", __VA_ARGS__)
#define GLOWPLUG_FOR_EACH_WIDTH(X)  \
  X(32, 16, 17, 18, 19, 20, 21);    \
  X(64, 32, 33, 34, 35, 36, 37);    \
  X(96, 48, 49, 50, 51, 52, 53);    \
  X(128, 64, 65, 66, 67, 68, 69);   \
  X(192, 96, 97, 98, 99, 100, 101); \
  X(256, 128, 129, 130, 131, 132, 133)
#define GLOWPLUG_FROM_TILE(n, add, right, a0, ...) GLOWPLUG_WGMMA(n, "0, 0", add, right, "%" #a0, "l"(a))
#define GLOWPLUG_FROM_REGISTERS(n, add, right, a0, a1, a2, a3)                                                 \
  GLOWPLUG_WGMMA(n, "0", add, right, "{%" #a0 ",%" #a1 ",%" #a2 ",%" #a3 "}", "r"(a[0]), "r"(a[1]), "r"(a[2]), \
                 "r"(a[3]))

#define GLOWPLUG_TRANSPOSED(n, add, right, a0, a1, a2, a3)                                                     \
  GLOWPLUG_WGMMA(n, "1", add, right, "{%" #a0 ",%" #a1 ",%" #a2 ",%" #a3 "}", "r"(a[0]), "r"(a[1]), "r"(a[2]), \
                 "r"(a[3]))

// Of an address in a tile with rows of 128 bytes along K, under the 128-byte swizzle.
// Adding 1 to it moves on by 16 bytes.
DEVICE u64 wgmma_operand(u32 address) { return 1ULL << 16 | 64ULL << 32 | 1ULL << 62 | (address >> 4 & 0x3fff); }

// sums (64 x 8 kBlocks) = a (64 rows of 32 bytes) x b, plus sums if `accumulate`.
template <class Element, class Sum, int kBlocks>
DEVICE void wgmma(Sum (&sums)[kBlocks][4], u64 a, u64 b, u32 accumulate) {
  GLOWPLUG_FOR_EACH_WIDTH(GLOWPLUG_FROM_TILE);
}
// Each warp gives its 16 rows of `a` as to multiply_fragments.
template <class Element, class Sum, int kBlocks>
DEVICE void wgmma(Sum (&sums)[kBlocks][4], const u32 (&a)[4], u64 b, u32 accumulate) {
  GLOWPLUG_FOR_EACH_WIDTH(GLOWPLUG_FROM_REGISTERS);
}
// Here b's tile has a row for each of 16 positions along K, which holds the 64 columns. For 16-bit elements.
template <class Element, int kBlocks>
DEVICE void wgmma_transposed(float (&sums)[kBlocks][4], const u32 (&a)[4], u64 b) {
  static_assert(kBlocks == 8);
  const u32 accumulate = 1;
  GLOWPLUG_TRANSPOSED(64, 32, 33, 34, 35, 36, 37);
}
