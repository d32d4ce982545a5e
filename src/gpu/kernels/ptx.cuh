// Thin wrappers around the PTX that all cards run. Where an older card lacks an instruction, its wrapper does the
// same work another way. Shared memory is addressed by 32-bit offsets.
#pragma once

#include "types.cuh"

DEVICE char* shared_memory() {
  extern __shared__ __align__(1024) char dynamic_shared_memory[];
  return dynamic_shared_memory;
}
DEVICE u32 shared_address(const void* pointer) { return static_cast<u32>(__cvta_generic_to_shared(pointer)); }

DEVICE void sync_block() { __syncthreads(); }
// Among `threads` threads, in whole warps. Barrier 0 is the block's.
DEVICE void sync_group(int barrier, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}
DEVICE u32 shuffle_bits(u32 bits, int lane) { return __shfl_sync(0xffffffff, bits, lane); }
DEVICE u32 shuffle_bits_xor(u32 bits, int mask) { return __shfl_xor_sync(0xffffffff, bits, mask); }

// Dependent launch. Before the wait a kernel may read only weights, and write nothing global.
// The loop never repeats. It keeps the assembler from moving the work that comes before the wait to after it.
DEVICE void wait_for_previous_kernel(u32 never_zero) {
#if __CUDA_ARCH__ >= 900
  asm volatile(
      "{.reg .pred again; setp.eq.u32 again, %0, 0; WAIT: griddepcontrol.wait; @again bra.uni WAIT;}" ::"r"(never_zero)
      : "memory");
#endif
}
DEVICE void let_next_kernel_launch() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

DEVICE u64 nanoseconds() {
  u64 now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

DEVICE u32 bits_of(float x) { return __float_as_uint(x); }
DEVICE float float_from_bits(u32 bits) { return __uint_as_float(bits); }
DEVICE float to_float(half x) {
  float result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(x.bits));
  return result;
}
// Two floats, rounded to nearest even; `low` takes the low half of the word.
DEVICE u32 to_half_pair(float low, float high) {
  u32 pair;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
#else
  asm("{.reg .f16 l, h; cvt.rn.f16.f32 l, %1; cvt.rn.f16.f32 h, %2; mov.b32 %0, {l, h};}"
      : "=r"(pair)
      : "f"(low), "f"(high));
#endif
  return pair;
}

DEVICE u32 to_bfloat_pair(float low, float high) {
#if __CUDA_ARCH__ >= 800
  u32 pair;
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(low), "f"(high));
  return pair;
#else
  const auto round = [](float x) { return x != x ? 0x7fc0 : (bits_of(x) + 0x7fff + (bits_of(x) >> 16 & 1)) >> 16; };
  return round(low) | round(high) << 16;
#endif
}
// (x & mask) | others, which the compiler would make two instructions of if both are constants.
DEVICE u32 mask_into(u32 x, u32 mask, u32 others) {
  asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(x) : "r"(mask), "r"(others));
  return x;
}
DEVICE u32 subtract_half_pairs(u32 a, u32 b) {
  asm("sub.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}
DEVICE u32 multiply_half_pairs(u32 a, u32 b) {
  asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

// To nearest even, and saturated. NaN gives 0.
template <class Byte>
DEVICE Byte to_byte(float x) {
  int word;
  if constexpr (kSame<Byte, i8>)
    asm("cvt.rni.sat.s8.f32 %0, %1;" : "=r"(word) : "f"(x));
  else
    asm("cvt.rni.sat.u8.f32 %0, %1;" : "=r"(word) : "f"(x));
  return Byte(word);
}

constexpr bool kHasFloat8 = __CUDA_ARCH__ >= 890;

// To nearest even, and saturated.
template <class T>
DEVICE u8 to_float8(float x) {
  u16 pair;
  if constexpr (kSame<T, float8e4m3fn>)
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(x));
  else
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(x));
  return u8(pair);
}

// To nearest, with ties away from zero. Needs sm_80.
DEVICE u32 to_tf32(u32 bits) {
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(float_from_bits(bits)));
  return bits;
}

// Good to about 2 ulp, with denormals flushed.
DEVICE float quick_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
DEVICE float quick_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
DEVICE float quick_inverse_root(float x) {
  asm("rsqrt.approx.f32 %0, %0;" : "+f"(x));
  return x;
}
// NaN if either is.
template <bool kLarger>
DEVICE float extreme(float a, float b) {
#if __CUDA_ARCH__ >= 800
  if constexpr (kLarger) asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  if constexpr (!kLarger) asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
#else
  return (kLarger ? a > b : a < b) || a != a ? a : b;
#endif
}
// Rounded on their own: the compiler never merges these into a fused multiply-add.
DEVICE float multiply_rounded(float a, float b) { return __fmul_rn(a, b); }
DEVICE double multiply_rounded(double a, double b) { return __dmul_rn(a, b); }

// Each gives the value that was there.
DEVICE u32 compare_and_swap(u32* address, u32 expected, u32 value) { return atomicCAS(address, expected, value); }
DEVICE u64 compare_and_swap(u64* address, u64 expected, u64 value) { return atomicCAS(address, expected, value); }

// The value is computed before this point, and used only after it.
DEVICE void pin_register(float& x) { asm volatile("" : "+f"(x)::"memory"); }
DEVICE void pin_register(u32& x) { asm volatile("" : "+r"(x)::"memory"); }
DEVICE void pin_register(i32& x) { asm volatile("" : "+r"(x)::"memory"); }
// The value is computed before this point.
DEVICE void compute_now(i32 x) { asm volatile("" ::"r"(x)); }
DEVICE void compute_now(i64 x) { asm volatile("" ::"l"(x)); }

// A load that stays where the program puts it.
template <int kWords>
DEVICE Pack<u32, kWords> load_now(const void* address) {
  Pack<u32, kWords> x;
#define GLOWPLUG_LOAD(shape, operands, ...) \
  asm volatile("ld.global" shape operands : __VA_ARGS__ : "l"(address) : "memory")
  if constexpr (kWords == 4) {
    GLOWPLUG_LOAD(".v4.u32", " {%0,%1,%2,%3}, [%4];", "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3]));
  } else if constexpr (kWords == 2) {
    GLOWPLUG_LOAD(".v2.u32", " {%0,%1}, [%2];", "=r"(x[0]), "=r"(x[1]));
  } else {
    GLOWPLUG_LOAD(".u32", " %0, [%1];", "=r"(x[0]));
  }
#undef GLOWPLUG_LOAD
  return x;
}

DEVICE void prefetch_line(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

// Of whole 16-byte chunks. All of a block's threads call this; from sm_90 on, only the first needs to.
DEVICE void prefetch_range(const char* start, u32 bytes) {
#if __CUDA_ARCH__ >= 900
  if (threadIdx.x == 0) asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(start), "r"(bytes) : "memory");
#else
  NO_UNROLL for (u32 at = threadIdx.x * 64; at < bytes; at += blockDim.x * 64) prefetch_line(start + at);
#endif
}

// Copies 4, 8 or 16 aligned bytes from global to shared memory, or writes zeros and reads nothing if not `valid`.
template <int kBytes>
DEVICE void copy_async(u32 target, const void* source, bool valid) {
#if __CUDA_ARCH__ >= 800
  const int read = valid ? kBytes : 0;
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(target), "l"(source), "r"(read) : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(target), "l"(source), "r"(read), "n"(kBytes)
                 : "memory");
  }
#else
  using Words = Pack<u32, kBytes / 4>;
  *static_cast<Words*>(__cvta_shared_to_generic(target)) = valid ? *static_cast<const Words*>(source) : Words{};
#endif
}
DEVICE void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}
// Waits until at most `kPending` of this thread's committed groups are unfinished.
template <int kPending>
DEVICE void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

// ldmatrix.x4: lanes 8i to 8i+7 give the rows of matrix i.
template <bool kTransposed = false>
DEVICE void load_matrices(u32 (&words)[4], u32 row_address) {
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(row_address)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(row_address)
                 : "memory");
  }
}

#define GLOWPLUG_MMA(shape_and_types)                                                                  \
  asm("mma.sync.aligned." shape_and_types ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                     \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

// sums (16 x 8) += a (16 rows of 32 bytes) x b. With floats it reads them as tf32; those and bfloats need sm_80,
// and float8 needs sm_89.
template <class Element>
DEVICE void multiply_fragments(float (&sums)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  if constexpr (kSame<Element, float>) {
    GLOWPLUG_MMA("m16n8k8.row.col.f32.tf32.tf32");
  } else if constexpr (kSame<Element, float8e4m3fn>) {
    GLOWPLUG_MMA("m16n8k32.row.col.f32.e4m3.e4m3");
  } else if constexpr (kSame<Element, float8e5m2>) {
    GLOWPLUG_MMA("m16n8k32.row.col.f32.e5m2.e5m2");
  } else if constexpr (kSame<Element, bfloat>) {
    GLOWPLUG_MMA("m16n8k16.row.col.f32.bf16.bf16");
  } else {
#if __CUDA_ARCH__ >= 800
    GLOWPLUG_MMA("m16n8k16.row.col.f32.f16.f16");
#else
    UNROLL for (int i = 0; i < 2; ++i) {
      asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
          : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
          : "r"(a[2 * i]), "r"(a[2 * i + 1]), "r"(i == 0 ? b0 : b1));
    }
#endif
  }
}

template <class Element>
DEVICE void multiply_fragments(i32 (&sums)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  static_assert(kSame<Element, i8>);
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#else
  UNROLL for (int i = 0; i < 4; ++i) {
    asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0,%1}, {%2}, {%3}, {%0,%1};"
        : "+r"(sums[i % 2 * 2]), "+r"(sums[i % 2 * 2 + 1])
        : "r"(a[i]), "r"(i < 2 ? b0 : b1));
  }
#endif
}
