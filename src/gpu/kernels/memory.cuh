// Moving elements between memory and registers, and reporting what goes wrong on the way.
#pragma once

#include "small_types.cuh"

// The generated source defines these first: Index, the signed type of offsets, and Position, its unsigned twin.

// Where in a region's domain a thread is. Each member counts through a group of axes that the kernel chooses.
struct At {
  Position batch;
  Position row;
  Position column;
};

// Mirrored by gpu/status.h. The status lies in host memory, and is written only on failure.
struct alignas(16) BadIndex {
  u32 kernel;  // counted from 1
  i32 lookup;
  i64 index;
};
struct Status {
  BadIndex bad_index;
  u32 overflow;
};
// What a kernel knows of the launches around it. Mirrored by gpu/status.h.
struct Reporter {
  Status* status;
  u64* start_times;  // by kernel, while profiling
  u32 kernel;        // counted from 1
  u32 backwards;
  const char* later_weights;  // of a kernel to come, which this one brings into L2
  u32 later_bytes;
  u32 later_bytes_of_block;
};

// A kernel starts at the end where its input's producer finished, as that is still in L2.
template <class T>
DEVICE T in_turn(const Reporter& reporter, T i, T count) {
  return reporter.backwards != 0 ? count - 1 - i : i;
}

DEVICE void prefetch_later_weights(const Reporter& reporter) {
  const u64 first = u64{blockIdx.x} * reporter.later_bytes_of_block;
  if (first < reporter.later_bytes) {
    prefetch_range(reporter.later_weights + first,
                   lesser(reporter.later_bytes_of_block, reporter.later_bytes - u32(first)));
  }
}

// Every thread that touches an activation calls this first.
DEVICE void await_inputs(const Reporter& reporter, bool trigger = true) {
  prefetch_later_weights(reporter);
  wait_for_previous_kernel(reporter.kernel);
  if (trigger) let_next_kernel_launch();
  if (reporter.start_times != nullptr && blockIdx.x == 0 && threadIdx.x == 0) {
    reporter.start_times[reporter.kernel - 1] = nanoseconds();
  }
}

DEVICE float to_float(bfloat x) { return float_from_bits(u32{x.bits} << 16); }
template <class T>
DEVICE u32 to_pair(float low, float high) {
  if constexpr (kSame<T, half>)
    return to_half_pair(low, high);
  else
    return to_bfloat_pair(low, high);
}

template <class T>
DEVICE Computed<T> widen(T x) {
  if constexpr (kNarrowFloat<T>)
    return to_float(x);
  else if constexpr (kSmall<T>)
    return x.value();
  else
    return x;
}
template <class T>
DEVICE T narrow(Computed<T> x) {
  if constexpr (kNarrowFloat<T>)
    return T{static_cast<u16>(to_pair<T>(x, 0))};
  else if constexpr (kSmall<T>)
    return T::of(x);
  else
    return x;
}

// N elements as they lie in memory. Narrow floats stay two to a register until they are used.
template <class T, int N, bool kPaired = kNarrowFloat<T> && N % 2 == 0>
struct Stored {
  Pack<T, N> elements;
  DEVICE Computed<T> operator[](int lane) const { return widen(elements[lane]); }
  DEVICE static Stored of(const Pack<Computed<T>, N>& values) {
    Stored stored;
    UNROLL for (int lane = 0; lane < N; ++lane) stored.elements[lane] = narrow<T>(values[lane]);
    return stored;
  }
};
template <class T, int N>
struct Stored<T, N, true> {
  Pack<u32, N / 2> pairs;
  DEVICE float operator[](int lane) const { return to_float(T{static_cast<u16>(pairs[lane / 2] >> lane % 2 * 16)}); }
  DEVICE static Stored of(const Pack<float, N>& values) {
    Stored stored;
    UNROLL for (int i = 0; i < N / 2; ++i) stored.pairs[i] = to_pair<T>(values[2 * i], values[2 * i + 1]);
    return stored;
  }
};

// Never through `const __restrict__`: NVRTC would reuse such a load across the wait for the previous kernel.
template <int N, class T>
DEVICE Stored<T, N> load(const T* address) {
  return *reinterpret_cast<const Stored<T, N>*>(address);
}
template <int N, class T>
DEVICE void store(T* address, const Pack<Computed<T>, N>& values) {
  *reinterpret_cast<Stored<T, N>*>(address) = Stored<T, N>::of(values);
}

template <int N, class T>
DEVICE Stored<T, N> load(PackedPointer<T> address) {
  const u32 bits = *address.word() >> address.shift();
  Stored<T, N> stored;
  UNROLL for (int lane = 0; lane < N; ++lane)
      stored.elements[lane] = {u8(bits >> lane * T::kBits & ((1 << T::kBits) - 1))};
  return stored;
}
// Other threads may be writing the rest of the word.
template <int N, class T>
DEVICE void store(PackedPointer<T> address, const Pack<Computed<T>, N>& values) {
  const u32 mask = ~0U >> (32 - N * T::kBits) << address.shift();
  u32 bits = 0;
  UNROLL for (int lane = 0; lane < N; ++lane) bits |= u32{narrow<T>(values[lane]).bits} << lane * T::kBits;
  for (u32 expected = *address.word();;) {
    const u32 found = compare_and_swap(address.word(), expected, (expected & ~mask) | bits << address.shift());
    if (found == expected) return;
    expected = found;
  }
}

// For values that are about to be stored in fp16 although the model declares fp32.
template <int N>
DEVICE void check_fits_half(const Reporter& reporter, const Pack<float, N>& values) {
  constexpr float kRoundsToInfinity = 65520.0F;
  constexpr float kLargestFloat = 3.40282347e38F;
  float largest = 0;
  UNROLL for (int lane = 0; lane < N; ++lane) largest = fmaxf(largest, fabsf(values[lane]));
  if (__builtin_expect(largest < kRoundsToInfinity, 1)) return;
  bool overflows = false;
  UNROLL for (int lane = 0; lane < N; ++lane) {
    overflows |= fabsf(values[lane]) >= kRoundsToInfinity && fabsf(values[lane]) <= kLargestFloat;
  }
  if (overflows) reporter.status->overflow = reporter.kernel;
}

// An index from data, wrapped if negative. One out of range is reported and clears `valid`.
DEVICE Index checked_index(const Reporter& reporter, int lookup, i64 index, i64 extent, bool& valid) {
  const i64 wrapped = index < 0 ? index + extent : index;
  if (static_cast<u64>(wrapped) < static_cast<u64>(extent)) return static_cast<Index>(wrapped);
  // One 16-byte store, so that reports from different threads do not mix.
  const Pack<u64, 2> report = {{reporter.kernel | static_cast<u64>(lookup) << 32, static_cast<u64>(index)}};
  *reinterpret_cast<Pack<u64, 2>*>(&reporter.status->bad_index) = report;
  valid = false;
  return 0;
}

template <class To, class From>
DEVICE To with_same_bytes(const From& from) {
  To to{};
  memcpy(&to, &from, lesser(sizeof(To), sizeof(From)));
  return to;
}

template <class T>
DEVICE T shuffle_xor(const T& value, int mask) {
  struct Words {
    u32 at[(sizeof(T) + 3) / 4];
  } words = with_same_bytes<Words>(value);
  UNROLL for (u32& word : words.at) word = shuffle_bits_xor(word, mask);
  return with_same_bytes<T>(words);
}
