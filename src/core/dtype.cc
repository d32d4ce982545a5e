#include "core/dtype.h"

#include <string>

#include "core/error.h"

namespace glowplug {
namespace {

enum class Family : uint8_t { kFloat, kSigned, kUnsigned, kOther };

struct Traits {
  std::string_view name;
  int bits;
  Family family;
};

Traits traits_of(DType type) {
  switch (type) {
    case DType::kFloat32: return {"float", 32, Family::kFloat};
    case DType::kUint8: return {"uint8", 8, Family::kUnsigned};
    case DType::kInt8: return {"int8", 8, Family::kSigned};
    case DType::kUint16: return {"uint16", 16, Family::kUnsigned};
    case DType::kInt16: return {"int16", 16, Family::kSigned};
    case DType::kInt32: return {"int32", 32, Family::kSigned};
    case DType::kInt64: return {"int64", 64, Family::kSigned};
    case DType::kString: return {"string", 8 * sizeof(std::string), Family::kOther};
    case DType::kBool: return {"bool", 8, Family::kOther};
    case DType::kFloat16: return {"float16", 16, Family::kFloat};
    case DType::kFloat64: return {"double", 64, Family::kFloat};
    case DType::kUint32: return {"uint32", 32, Family::kUnsigned};
    case DType::kUint64: return {"uint64", 64, Family::kUnsigned};
    case DType::kBfloat16: return {"bfloat16", 16, Family::kFloat};
    case DType::kFloat8E4M3FN: return {"float8e4m3fn", 8, Family::kFloat};
    case DType::kFloat8E4M3FNUZ: return {"float8e4m3fnuz", 8, Family::kFloat};
    case DType::kFloat8E5M2: return {"float8e5m2", 8, Family::kFloat};
    case DType::kFloat8E5M2FNUZ: return {"float8e5m2fnuz", 8, Family::kFloat};
    case DType::kUint4: return {"uint4", 4, Family::kUnsigned};
    case DType::kInt4: return {"int4", 4, Family::kSigned};
    case DType::kFloat4E2M1: return {"float4e2m1", 4, Family::kFloat};
    case DType::kFloat8E8M0: return {"float8e8m0", 8, Family::kFloat};
    case DType::kUint2: return {"uint2", 2, Family::kUnsigned};
    case DType::kInt2: return {"int2", 2, Family::kSigned};
  }
  fail(ErrorKind::kUnsupported, "element type {} is not supported", static_cast<int>(type));
}

}  // namespace

std::string_view name_of(DType type) { return traits_of(type).name; }

int bits_of(DType type) { return traits_of(type).bits; }

size_t bytes_of(DType type, int64_t elements) {
  const size_t bits = bits_of(type);
  const auto count = static_cast<size_t>(elements);
  return bits >= 8 ? count * (bits / 8) : (count + 8 / bits - 1) / (8 / bits);
}

bool is_float(DType type) { return traits_of(type).family == Family::kFloat; }

bool is_integer(DType type) {
  const Family family = traits_of(type).family;
  return family == Family::kSigned || family == Family::kUnsigned;
}

bool is_signed(DType type) {
  return traits_of(type).family == Family::kSigned || (is_float(type) && type != DType::kFloat8E8M0);
}

int64_t wrap_integer(DType type, int64_t value) {
  if (type == DType::kBool) return value != 0 ? 1 : 0;
  const int spare = 64 - bits_of(type);
  const uint64_t high = static_cast<uint64_t>(value) << spare;
  return is_signed(type) ? static_cast<int64_t>(high) >> spare : static_cast<int64_t>(high >> spare);
}

}  // namespace glowplug
