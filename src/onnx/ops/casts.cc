#include "onnx/ops/casts.h"

#include <algorithm>
#include <cmath>

#include "onnx/host_call.h"
#include "onnx/ops/families.h"

namespace glowplug::importer {
namespace {

Expr to_power_of_two(const Lowering& c, const Expr& x, bool saturates) {
  const std::string_view mode = c.node.choice("round_mode", {"up", "down", "nearest"});
  Expr magnitude = abs(x);
  if (!saturates) magnitude = where((magnitude < 0x1p-127) | (magnitude > 0x1p127), NAN, magnitude);
  const Expr up = magnitude.cast(DType::kFloat8E8M0);
  if (mode == "up") return up;
  const Expr above = up.cast(x.dtype());
  return where(magnitude < above * (mode == "down" ? 1 : 0.75), above / 2, above).cast(DType::kFloat8E8M0);
}

// Whether it rounds beyond the type's largest value. Only in float8e4m3fn is that value even, so that it wins a tie.
Expr overflows(const Expr& x, DType dtype) {
  if (dtype == DType::kFloat8E4M3FN) return abs(x) > 464;
  return abs(x) >= (dtype == DType::kFloat8E4M3FNUZ ? 248 : 61440);
}

Expr float8_with_bits(const Lowering& c, DType dtype, uint8_t bits) {
  const Tensor tensor(dtype, {});
  tensor.as<uint8_t>()[0] = bits;
  return c.constant(tensor);
}

// Before opset 6 the type is a name, such as "FLOAT".
DType cast_target(const Node& node) {
  if (node.opset >= 6) return dtype_from_onnx(node.get<int64_t>("to"));
  const std::initializer_list<std::string_view> names{"FLOAT",  "UINT8",  "INT8",   "UINT16", "INT16",
                                                      "INT32",  "INT64",  "STRING", "BOOL",   "FLOAT16",
                                                      "DOUBLE", "UINT32", "UINT64"};
  return dtype_from_onnx(1 + std::ranges::find(names, node.choice("to", names)) - names.begin());
}

// Only the label changes, so the data stays where it is.
void bit_cast(HostCall& call) {
  const Tensor& x = call.tensor(0);
  const DType dtype = dtype_from_onnx(call.node.get<int64_t>("to"));
  if (bits_of(dtype) != bits_of(x.dtype()) || dtype == DType::kString || x.dtype() == DType::kString) {
    fail(ErrorKind::kInvalidModel, "the bits of {} cannot be read as {}", name_of(x.dtype()), name_of(dtype));
  }
  call.outputs = {{Tensor(dtype, x.extents(), x.data(), x.owner(), x.memory()), call.inputs[0].shape}};
}

}  // namespace

Expr convert(const Lowering& c, const Expr& x, DType dtype) {
  const bool saturates = c.node.get<int64_t>("saturate", 1) != 0;
  const bool is_float8 = is_float(dtype) && bits_of(dtype) == 8;
  if (!is_float8 || x.dtype() == dtype || (saturates && dtype != DType::kFloat8E8M0)) return x.cast(dtype);
  const Expr wide = x.dtype() == DType::kFloat64 ? x : x.cast(DType::kFloat32);
  if (dtype == DType::kFloat8E8M0) return to_power_of_two(c, wide, saturates);
  if (dtype != DType::kFloat8E5M2) return where(overflows(wide, dtype), NAN, wide).cast(dtype);
  const Expr infinity = where(wide < 0, float8_with_bits(c, dtype, 0xfc), float8_with_bits(c, dtype, 0x7c));
  return where(overflows(wide, dtype), infinity, wide.cast(dtype));
}

void add_casts(Registry& registry) {
  registry.add("Cast", [](Lowering& c) { c.set(convert(c, c.input(0), cast_target(c.node))); });
  registry.add("CastLike", [](Lowering& c) { c.set(convert(c, c.input(0), c.input(1).dtype())); });
  registry.add_host("BitCast", bit_cast);
}

}  // namespace glowplug::importer
