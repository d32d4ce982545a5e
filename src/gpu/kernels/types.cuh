// The types that every kernel shares. Kernels include no CUDA header: those are slow to compile.
#pragma once

using i8 = signed char;
using u8 = unsigned char;
using i16 = short;
using u16 = unsigned short;
using i32 = int;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;

// Storage only: their values are computed as floats.
struct half {
  u16 bits;
};
struct bfloat {
  u16 bits;
};

// See small_types.cuh. Tensor cores multiply these two.
template <int kWidth, int kMantissa, int kBias, int kLargest, int kNan, bool kHasInfinity = false>
struct SmallFloat;
using float8e4m3fn = SmallFloat<8, 3, 7, 0x7e, 0x7f>;
using float8e5m2 = SmallFloat<8, 2, 15, 0x7b, 0x7e, true>;

#define DEVICE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;

template <bool kCondition, class Then, class Else>
struct Choose {
  using Type = Then;
};
template <class Then, class Else>
struct Choose<false, Then, Else> {
  using Type = Else;
};

template <class T>
constexpr bool kNarrowFloat = kSame<T, half> || kSame<T, bfloat>;
template <class T>
constexpr bool kFloat = kSame<T, float> || kSame<T, double>;
// What registers hold a T in. The types of small_types.cuh name their own.
template <class T, class = void>
struct Held {
  using Type = typename Choose<kNarrowFloat<T>, float, T>::Type;
};
template <class T>
struct Held<T, decltype(void(T::kBits))> {
  using Type = typename T::Value;
};
template <class T>
using Computed = typename Held<T>::Type;
template <class T>
constexpr bool kSmall = !kNarrowFloat<T> && !kSame<Computed<T>, T>;

template <class T>
DEVICE constexpr T lesser(T a, T b) {
  return a < b ? a : b;
}
template <class T>
DEVICE constexpr T ceil_div(T a, T b) {
  return (a + b - 1) / b;
}

// N neighbouring elements, aligned for the widest access.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
  T lanes[N];
  DEVICE T& operator[](int lane) { return lanes[lane]; }
  DEVICE const T& operator[](int lane) const { return lanes[lane]; }
};

// The driver's CUtensorMap.
struct alignas(64) TensorMap {
  u64 opaque[16];
};

constexpr int kWarpSize = 32;
