#include <cmath>
#include <limits>
#include <type_traits>

#include "core/error.h"
#include "core/narrow_float.h"
#include "cpu/loops/elements.h"
#include "cpu/loops/scalar_loop.h"

namespace glowplug::cpu {
namespace {

template <class Wide, class From>
Wide saturate(From value) {
  using Limits = std::numeric_limits<Wide>;
  if (std::isnan(value)) return 0;
  if (value <= static_cast<From>(Limits::min())) return Limits::min();
  return value >= static_cast<From>(Limits::max()) ? Limits::max() : static_cast<Wide>(value);
}

// Each codec says how a type is stored, and converts it to its working type and from any working type.
template <class T, class Work = T>
struct Native {
  using Stored = T;
  static Work decode(T value) { return value; }
  template <class From>
  static T encode(From value) {
    if constexpr (std::is_floating_point_v<From> && std::is_integral_v<T>) {
      return static_cast<T>(saturate<std::conditional_t<std::is_same_v<T, uint64_t>, uint64_t, int64_t>>(value));
    } else {
      return static_cast<T>(value);
    }
  }
};

struct Boolean : Native<uint8_t> {
  template <class From>
  static uint8_t encode(From value) {
    return value != 0;
  }
};

template <int kBits, bool kSigned>
struct SmallInteger {
  using Stored = uint8_t;
  static constexpr int kSign = kSigned ? 1 << (kBits - 1) : 0;
  static int32_t decode(uint8_t bits) { return (bits ^ kSign) - kSign; }
  template <class From>
  static uint8_t encode(From value) {
    return Native<uint8_t>::encode(value) & ((1 << kBits) - 1);
  }
};

template <DType kType>
struct SmallFloat {
  using Stored = uint8_t;
  static float decode(uint8_t bits) { return decode_narrow(kType, bits); }
  template <class From>
  static uint8_t encode(From value) {
    return encode_narrow(kType, static_cast<double>(value));
  }
};

template <DType kType, float (*kDecode)(uint16_t), uint16_t (*kEncode)(float)>
struct HalfFloat {
  using Stored = uint16_t;
  static float decode(uint16_t bits) { return kDecode(bits); }
  template <class From>
  static uint16_t encode(From value) {
    if constexpr (std::is_same_v<From, float>) {
      return kEncode(value);
    } else {
      return encode_narrow(kType, static_cast<double>(value));  // by way of float it would round twice
    }
  }
};

template <class Visit>
ElementLoop with_codec(DType type, Visit visit) {
  using enum DType;
  switch (type) {
    case kBool: return visit(Boolean());
    case kInt2: return visit(SmallInteger<2, true>());
    case kUint2: return visit(SmallInteger<2, false>());
    case kInt4: return visit(SmallInteger<4, true>());
    case kUint4: return visit(SmallInteger<4, false>());
    case kInt8: return visit(Native<int8_t, int32_t>());
    case kUint8: return visit(Native<uint8_t, int32_t>());
    case kInt16: return visit(Native<int16_t, int32_t>());
    case kUint16: return visit(Native<uint16_t, int32_t>());
    case kInt32: return visit(Native<int32_t>());
    case kUint32: return visit(Native<uint32_t, int64_t>());
    case kInt64: return visit(Native<int64_t>());
    case kUint64: return visit(Native<uint64_t>());
    case kFloat4E2M1: return visit(SmallFloat<kFloat4E2M1>());
    case kFloat8E4M3FN: return visit(SmallFloat<kFloat8E4M3FN>());
    case kFloat8E4M3FNUZ: return visit(SmallFloat<kFloat8E4M3FNUZ>());
    case kFloat8E5M2: return visit(SmallFloat<kFloat8E5M2>());
    case kFloat8E5M2FNUZ: return visit(SmallFloat<kFloat8E5M2FNUZ>());
    case kFloat8E8M0: return visit(SmallFloat<kFloat8E8M0>());
    case kFloat16: return visit(HalfFloat<kFloat16, from_fp16, to_fp16>());
    case kBfloat16: return visit(HalfFloat<kBfloat16, from_bf16, to_bf16>());
    case kFloat32: return visit(Native<float>());
    case kFloat64: return visit(Native<double>());
    case kString: break;
  }
  fail(ErrorKind::kUnsupported, "casts between strings and numbers are not supported");
}

template <class From>
ElementLoop encoding_loop(DType to) {
  return with_codec(to, []<class Codec>(Codec) -> ElementLoop {
    return loop_over<&Codec::template encode<From>, typename Codec::Stored, From>;
  });
}

ElementLoop decoding_loop(DType from) {
  return with_codec(from, []<class Codec>(Codec) -> ElementLoop {
    return loop_over<&Codec::decode, decltype(Codec::decode(0)), typename Codec::Stored>;
  });
}

}  // namespace

int64_t tile_bytes_of(DType type) { return type == DType::kString ? sizeof(void*) : bytes_of(type); }

DType working_type(DType type) {
  if (is_float(type)) return type == DType::kFloat64 ? type : DType::kFloat32;
  if (type == DType::kUint32) return DType::kInt64;
  return is_integer(type) && bits_of(type) < 32 ? DType::kInt32 : type;
}

ElementLoop scalar_cast_loop(DType from, DType to) {
  switch (from) {
    case DType::kBool: return encoding_loop<uint8_t>(to);
    case DType::kInt32: return encoding_loop<int32_t>(to);
    case DType::kInt64: return encoding_loop<int64_t>(to);
    case DType::kUint64: return encoding_loop<uint64_t>(to);
    case DType::kFloat32: return encoding_loop<float>(to);
    case DType::kFloat64: return encoding_loop<double>(to);
    default: return decoding_loop(from);
  }
}

}  // namespace glowplug::cpu
