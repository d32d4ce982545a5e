#include "core/narrow_float.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/error.h"

namespace glowplug {
namespace {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

struct Format {
  int mantissa_bits;
  int bias;
  int largest;  // the code of the largest finite value
  int nan;      // equal to the sign bit in the formats that have no negative zero; -1 if there is none
  bool has_infinity;
};

Format format_of(DType type) {
  switch (type) {
    case DType::kFloat16: return {10, 15, 0x7bff, 0x7e00, true};
    case DType::kBfloat16: return {7, 127, 0x7f7f, 0x7fc0, true};
    case DType::kFloat8E4M3FN: return {3, 7, 0x7e, 0x7f, false};
    case DType::kFloat8E4M3FNUZ: return {3, 8, 0x7f, 0x80, false};
    case DType::kFloat8E5M2: return {2, 15, 0x7b, 0x7e, true};
    case DType::kFloat8E5M2FNUZ: return {2, 16, 0x7f, 0x80, false};
    case DType::kFloat4E2M1: return {1, 1, 0x7, -1, false};
    default: fail(ErrorKind::kInternal, "{} is not a narrow float type", name_of(type));
  }
}

// Codes rise with the values that they stand for, so a carry out of the mantissa needs no care.
int code_of_magnitude(const Format& format, double magnitude) {
  if (std::isinf(magnitude)) return format.largest + 1;
  const int least_exponent = 1 - format.bias;
  const int exponent = magnitude == 0 ? least_exponent : std::max(std::ilogb(magnitude), least_exponent);
  const auto steps = static_cast<int>(std::nearbyint(std::ldexp(magnitude, format.mantissa_bits - exponent)));
  return ((exponent - least_exponent) << format.mantissa_bits) + steps;
}

uint16_t encode_power_of_two(double value) {
  if (std::isnan(value)) return 0xff;
  const double magnitude = std::clamp(std::abs(value), 0x1p-127, 0x1p127);
  const int exponent = std::ilogb(magnitude);
  return exponent + 127 + (magnitude > std::ldexp(1.0, exponent) ? 1 : 0);
}

}  // namespace

uint16_t encode_narrow(DType type, double value) {
  if (type == DType::kFloat8E8M0) return encode_power_of_two(value);
  const Format format = format_of(type);
  const int sign_bit = 1 << (bits_of(type) - 1);
  if (std::isnan(value)) return format.nan < 0 ? sign_bit : format.nan;
  const bool saturates = bits_of(type) < 16;
  const int code = std::min(code_of_magnitude(format, std::abs(value)), format.largest + (saturates ? 0 : 1));
  if (code == 0 && format.nan == sign_bit) return 0;
  return std::signbit(value) ? code | sign_bit : code;
}

float decode_narrow(DType type, uint16_t bits) {
  if (type == DType::kFloat8E8M0) return bits == 0xff ? kNan : std::ldexp(1.0F, bits - 127);
  const Format format = format_of(type);
  const int sign_bit = 1 << (bits_of(type) - 1);
  if (bits == sign_bit && format.nan == sign_bit) return kNan;
  const int code = bits & (sign_bit - 1);
  const float sign = (bits & sign_bit) != 0 ? -1.0F : 1.0F;
  if (format.has_infinity && code == format.largest + 1) return sign * std::numeric_limits<float>::infinity();
  if (code > format.largest) return kNan;
  const int binade = std::max(code >> format.mantissa_bits, 1);
  const int steps = code - ((binade - 1) << format.mantissa_bits);
  return sign * std::ldexp(static_cast<float>(steps), binade - format.bias - format.mantissa_bits);
}

double round_to(DType type, double value) {
  if (type == DType::kFloat64) return value;
  if (type == DType::kFloat32) return static_cast<float>(value);
  return decode_narrow(type, encode_narrow(type, value));
}

}  // namespace glowplug
