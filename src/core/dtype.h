#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace glowplug {

// The numbers are those of ONNX's TensorProto.DataType.
enum class DType : uint8_t {
  kFloat32 = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kString = 8,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUint32 = 12,
  kUint64 = 13,
  kBfloat16 = 16,
  kFloat8E4M3FN = 17,
  kFloat8E4M3FNUZ = 18,
  kFloat8E5M2 = 19,
  kFloat8E5M2FNUZ = 20,
  kUint4 = 21,
  kInt4 = 22,
  kFloat4E2M1 = 23,
  kFloat8E8M0 = 24,
  kUint2 = 25,
  kInt2 = 26,
};

std::string_view name_of(DType type);  // as ONNX spells it: "float", "int64"
int bits_of(DType type);
// Sub-byte types are packed, lowest bits first.
size_t bytes_of(DType type, int64_t elements = 1);
bool is_float(DType type);
bool is_integer(DType type);  // bool is neither
bool is_signed(DType type);   // floats too
// What an integer or bool type holds once it is given `value`. A uint64 keeps its bits.
int64_t wrap_integer(DType type, int64_t value);

}  // namespace glowplug
