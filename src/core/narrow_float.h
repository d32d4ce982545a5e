#pragma once

#include <bit>
#include <cstdint>

#include "core/dtype.h"

// Conversions for floats narrower than fp32. Each rounds once, to nearest with ties to even.
namespace glowplug {

// For any such type. fp16 and bf16 overflow to infinity. The 8-bit and 4-bit types follow the defaults of ONNX's Cast:
// they saturate, float8e8m0 rounds up, and float4e2m1 takes NaN as -0.
uint16_t encode_narrow(DType type, double value);
float decode_narrow(DType type, uint16_t bits);

// The nearest value of any float type.
double round_to(DType type, double value);

// The same results for the 16-bit types, in a form that compilers vectorise.
inline float from_bf16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

inline uint16_t to_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
  return (is_nan ? bits | 0x400000 : bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

inline float from_fp16(uint16_t bits) {
  const int32_t magnitude = bits & 0x7fff;
  const uint32_t normal = (magnitude << 13) + ((magnitude >= 0x7c00 ? 255 - 31 : 127 - 15) << 23);
  const auto subnormal = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  const uint32_t is_subnormal = magnitude < 0x400 ? ~0U : 0U;
  return std::bit_cast<float>((subnormal & is_subnormal) | (normal & ~is_subnormal) | (bits & 0x8000U) << 16);
}

inline uint16_t to_fp16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const auto magnitude = static_cast<int32_t>(bits & 0x7fffffff);
  // Adding a half leaves the count of 2^-24 steps, rounded, in the low bits.
  const uint32_t subnormal = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3f000000;
  const uint32_t normal = (magnitude - ((127U - 15) << 23) + 0xfff + ((magnitude >> 13) & 1)) >> 13;
  const uint32_t beyond = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
  const uint32_t large = magnitude >= 0x47800000 ? beyond : normal;
  const uint32_t is_subnormal = magnitude < 0x38800000 ? ~0U : 0U;
  return (subnormal & is_subnormal) | (large & ~is_subnormal) | ((bits >> 16) & 0x8000);
}

}  // namespace glowplug
