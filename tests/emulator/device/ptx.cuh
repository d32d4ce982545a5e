// Stands in for src/gpu/kernels/ptx.cuh.
#pragma once

#include "types.cuh"

DEVICE char* shared_memory() { return machine->shared; }
DEVICE u32 shared_address(const void* pointer) { return machine->shared_address(pointer); }

DEVICE void sync_block() { machine->bar_sync(0, 0); }
DEVICE void sync_group(int barrier, int threads) { machine->bar_sync(barrier, threads); }
DEVICE u32 shuffle_bits(u32 bits, int lane) { return machine->shuffle(bits, lane); }
DEVICE u32 shuffle_bits_xor(u32 bits, int mask) { return machine->shuffle(bits, threadIdx.x ^ mask); }

DEVICE void wait_for_previous_kernel(u32) { machine->wait_for_previous_kernel(); }
DEVICE void let_next_kernel_launch() {}

DEVICE u64 nanoseconds() { return machine->globaltimer(); }

DEVICE u32 bits_of(float x) { return __builtin_bit_cast(u32, x); }
DEVICE float float_from_bits(u32 bits) { return __builtin_bit_cast(float, bits); }
DEVICE float to_float(half x) { return machine->from_half(x.bits); }
DEVICE u32 to_half_pair(float low, float high) { return machine->to_half(low) | u32{machine->to_half(high)} << 16; }

DEVICE u32 to_bfloat_bits(float x) { return x != x ? 0x7fff : (bits_of(x) + 0x7fff + (bits_of(x) >> 16 & 1)) >> 16; }
DEVICE u32 to_bfloat_pair(float low, float high) { return to_bfloat_bits(low) | to_bfloat_bits(high) << 16; }
DEVICE u32 mask_into(u32 x, u32 mask, u32 others) { return (x & mask) | others; }
DEVICE float half_in(u32 pair, int which) { return to_float(half{u16(pair >> 16 * which)}); }
DEVICE u32 subtract_half_pairs(u32 a, u32 b) {
  return to_half_pair(half_in(a, 0) - half_in(b, 0), half_in(a, 1) - half_in(b, 1));
}
DEVICE u32 multiply_half_pairs(u32 a, u32 b) {
  return to_half_pair(half_in(a, 0) * half_in(b, 0), half_in(a, 1) * half_in(b, 1));
}
template <class Byte>
DEVICE Byte to_byte(float x) {
  constexpr float kLowest = kSame<Byte, i8> ? -128 : 0;
  return x != x ? 0 : Byte(rintf(fminf(fmaxf(x, kLowest), kLowest + 255)));
}
constexpr bool kHasFloat8 = false;  // leaves the conversion to small_types.cuh
template <class T>
u8 to_float8(float x);
DEVICE u32 to_tf32(u32 bits) { return (bits & 0x7fffffff) >= 0x7f800000 ? bits : (bits + 0x1000) & 0xffffe000; }

DEVICE float flush_denormal(float x) { return fabsf(x) < 0x1p-126F ? copysignf(0, x) : x; }
DEVICE float quick_exp2(float x) { return flush_denormal(exp2f(x)); }
DEVICE float quick_reciprocal(float x) { return flush_denormal(1 / flush_denormal(x)); }
DEVICE float quick_inverse_root(float x) { return 1 / sqrtf(x); }
template <bool kLarger>
DEVICE float extreme(float a, float b) {
  return (kLarger ? a > b : a < b) || a != a ? a : b;
}
DEVICE float multiply_rounded(float a, float b) { return a * b; }
DEVICE double multiply_rounded(double a, double b) { return a * b; }

DEVICE u32 compare_and_swap(u32* address, u32 expected, u32 value) {
  return __sync_val_compare_and_swap(address, expected, value);
}
DEVICE u64 compare_and_swap(u64* address, u64 expected, u64 value) {
  return __sync_val_compare_and_swap(address, expected, value);
}

template <class T>
DEVICE void pin_register(T&) {}
DEVICE void compute_now(i64) {}
template <int kWords>
DEVICE Pack<u32, kWords> load_now(const void* address) {
  return *static_cast<const Pack<u32, kWords>*>(address);
}

DEVICE void prefetch_line(const void*) {}
DEVICE void prefetch_range(const char*, u32) {}

template <int kBytes>
DEVICE void copy_async(u32 target, const void* source, bool valid) {
  static_assert(kBytes == 4 || kBytes == 8 || kBytes == 16);
  machine->cp_async(target, source, kBytes, valid);
}
DEVICE void commit_copies() { machine->cp_async_commit(); }
template <int kPending>
DEVICE void wait_for_copies() {
  machine->cp_async_wait(kPending);
}

template <bool kTransposed = false>
DEVICE void load_matrices(u32 (&words)[4], u32 row_address) {
  machine->ldmatrix_x4(words, row_address, kTransposed);
}

template <class Element>
constexpr auto kOperands = kSame<Element, float>          ? glowplug::emulator::Operands::kTf32
                           : kSame<Element, i8>           ? glowplug::emulator::Operands::kInt8
                           : kSame<Element, float8e4m3fn> ? glowplug::emulator::Operands::kE4m3
                           : kSame<Element, float8e5m2>   ? glowplug::emulator::Operands::kE5m2
                           : kSame<Element, bfloat>       ? glowplug::emulator::Operands::kBfloat
                                                          : glowplug::emulator::Operands::kHalf;

template <class Element, class Sum>
DEVICE void multiply_fragments(Sum (&sums)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  machine->mma_m16n8(kOperands<Element>, reinterpret_cast<float*>(sums), a, b0, b1);
}
