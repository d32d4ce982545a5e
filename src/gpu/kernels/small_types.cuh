// Floats of 8 and 4 bits, and integers of 4 and 2. They convert as core/narrow_float.h says, and are for storage only.
#pragma once

#include "ptx.cuh"

// kLargest is the code of the largest finite value. kNan is the sign bit where there is no negative zero, and -1
// where there is no NaN.
template <int kWidth, int kMantissa, int kBias, int kLargest, int kNan, bool kHasInfinity>
struct SmallFloat {
  using Value = float;
  static constexpr int kBits = kWidth;
  static constexpr int kSign = 1 << (kWidth - 1);
  u8 bits;

  DEVICE static float power_of_two(int exponent) { return float_from_bits(u32(exponent + 127) << 23); }

  DEVICE float value() const {
    const int code = bits & (kSign - 1);
    const int binade = code >> kMantissa > 1 ? code >> kMantissa : 1;
    float magnitude = float(code - ((binade - 1) << kMantissa)) * power_of_two(binade - kBias - kMantissa);
    if (code > kLargest || bits == kNan)
      magnitude = float_from_bits(kHasInfinity && code == kLargest + 1 ? 0x7f800000 : 0x7fc00000);
    return (bits & kSign) != 0 ? -magnitude : magnitude;
  }

  DEVICE static SmallFloat of(float x) {
    if (x != x) return {u8(kNan < 0 ? kSign : kNan)};
    if (kHasInfinity && bits_of(fabsf(x)) == 0x7f800000) return {u8((kLargest + 1) | (x < 0 ? kSign : 0))};
    if constexpr (kHasFloat8 && (kSame<SmallFloat, float8e4m3fn> || kSame<SmallFloat, float8e5m2>))
      return {to_float8<SmallFloat>(x)};
    const float magnitude = fminf(fabsf(x), SmallFloat{kLargest}.value());
    const int binade =
        int(bits_of(magnitude) >> 23) - 127 + kBias > 1 ? int(bits_of(magnitude) >> 23) - 127 + kBias : 1;
    const int code = ((binade - 1) << kMantissa) + int(rintf(magnitude * power_of_two(kMantissa + kBias - binade)));
    const bool is_negative = bits_of(x) >> 31 != 0 && (code != 0 || kNan != kSign);
    return {u8(is_negative ? code | kSign : code)};
  }
};
using float8e4m3fnuz = SmallFloat<8, 3, 8, 0x7f, 0x80>;
using float8e5m2fnuz = SmallFloat<8, 2, 16, 0x7f, 0x80>;
using float4e2m1 = SmallFloat<4, 1, 1, 0x7, -1>;

// Powers of two, from 2^-127. It rounds up.
struct float8e8m0 {
  using Value = float;
  static constexpr int kBits = 8;
  u8 bits;

  DEVICE float value() const {
    return float_from_bits(bits == 0xff ? 0x7fc00000 : bits == 0 ? 0x400000 : u32{bits} << 23);
  }
  DEVICE static float8e8m0 of(float x) {
    const u32 magnitude = bits_of(fabsf(x));
    return {u8(x != x ? 0xff : magnitude <= 0x400000 ? 0 : lesser<u32>((magnitude + 0x7fffff) >> 23, 0xfe))};
  }
};

template <int kWidth, class Byte>
struct SmallInteger {
  using Value = Byte;
  static constexpr int kBits = kWidth;
  u8 bits;

  DEVICE Byte value() const { return Byte(Byte(bits << (8 - kWidth)) >> (8 - kWidth)); }
  DEVICE static SmallInteger of(Byte x) { return {u8(x & ((1 << kWidth) - 1))}; }
};
using i4 = SmallInteger<4, i8>;
using u4 = SmallInteger<4, u8>;
using i2 = SmallInteger<2, i8>;
using u2 = SmallInteger<2, u8>;

// Stands in for a pointer to elements that share their bytes, lowest bits first.
template <class T>
struct PackedPointer {
  void* start;
  i64 offset = 0;
  DEVICE PackedPointer operator+(i64 more) const { return {start, offset + more}; }
  DEVICE u32* word() const { return static_cast<u32*>(start) + u64(offset) * T::kBits / 32; }
  DEVICE int shift() const { return int(u64(offset) * T::kBits % 32); }
};
