#include "gpu/codegen/source_writer.h"

#include <algorithm>
#include <bit>

namespace glowplug::gpu {

std::string_view cuda_type(DType dtype) {
  switch (dtype) {
    case DType::kFloat32: return "float";
    case DType::kFloat64: return "double";
    case DType::kFloat16: return "half";
    case DType::kBfloat16: return "bfloat";
    case DType::kBool: return "bool";
    case DType::kInt8: return "i8";
    case DType::kUint8: return "u8";
    case DType::kInt16: return "i16";
    case DType::kUint16: return "u16";
    case DType::kInt32: return "i32";
    case DType::kUint32: return "u32";
    case DType::kInt64: return "i64";
    case DType::kUint64: return "u64";
    case DType::kInt4: return "i4";
    case DType::kUint4: return "u4";
    case DType::kInt2: return "i2";
    case DType::kUint2: return "u2";
    default: return is_float(dtype) ? name_of(dtype) : std::string_view();
  }
}

DType computed_type(DType dtype) {
  if (is_float(dtype)) return dtype == DType::kFloat64 ? dtype : DType::kFloat32;
  if (bits_of(dtype) >= 8) return dtype;
  return is_signed(dtype) ? DType::kInt8 : DType::kUint8;
}

std::string float_literal(DType dtype, double value) {
  if (dtype == DType::kFloat64) return fmt::format("with_same_bytes<double>({:#x}ULL)", std::bit_cast<uint64_t>(value));
  return fmt::format("float_from_bits({:#x}U)", std::bit_cast<uint32_t>(static_cast<float>(value)));
}

std::string SourceWriter::size(const Dim& dim, std::string_view type) {
  if (dim.is_constant()) return fmt::format("{}({}ULL)", type, static_cast<uint64_t>(dim.constant()));
  const auto slot = std::ranges::find(sizes_, dim) - sizes_.begin();
  if (slot == std::ssize(sizes_)) sizes_.push_back(dim);
  return fmt::format("{}(p.sizes[{}])", type, slot);
}

std::string SourceWriter::number(float value) {
  numbers_.push_back(value);
  return fmt::format("p.numbers[{}]", numbers_.size() - 1);
}

std::string SourceWriter::pointer(const ir::Access& access) {
  const ir::Buffer& buffer = job_.buffer(access);
  const auto slot = std::ranges::find(pointer_buffers_, access.buffer) - pointer_buffers_.begin();
  if (slot == std::ssize(pointers_)) {
    pointer_buffers_.push_back(access.buffer);
    if (buffer.role == ir::Buffer::Role::kConstant) {
      pointers_.emplace_back(WeightRecipe{.constant = buffer.constant, .dtype = buffer.dtype});
    } else {
      pointers_.emplace_back(access.buffer);
    }
  }
  if (bits_of(buffer.dtype) < 8)
    return fmt::format("PackedPointer<{}>{{p.pointers[{}]}}", cuda_type(buffer.dtype), slot);
  return fmt::format("static_cast<{}*>(p.pointers[{}])", cuda_type(buffer.dtype), slot);
}

std::string SourceWriter::pointer(WeightRecipe recipe, std::string_view type) {
  pointer_buffers_.push_back(-1);
  pointers_.emplace_back(std::move(recipe));
  return fmt::format("static_cast<{}*>(p.pointers[{}])", type, pointers_.size() - 1);
}

void SourceWriter::constant(std::string_view name, int value) { line("static constexpr int {} = {};", name, value); }
void SourceWriter::flag(std::string_view name, bool value) { line("static constexpr bool {} = {};", name, value); }

void SourceWriter::size_function(std::string_view name, const Dim& dim, std::string_view type) {
  line("DEVICE static {} {}(const Params& p) {{ return {}; }}", type, name, size(dim, type));
}

Kernel SourceWriter::finish(std::string_view skeleton, std::string_view call, Kernel launch, int blocks_on_sm) && {
  constant("kThreads", launch.threads);
  if (sizes_.empty()) sizes_.emplace_back(0);  // C++ has no empty arrays
  launch.source =
      fmt::format(R"(#include "types.cuh"
using Index = i{bits};
using Position = u{bits};
#include "{skeleton}"
struct Params {{ {map}Reporter reporter; void* pointers[{pointers}]; i64 sizes[{sizes}]; {numbers}}};
struct K {{
{members}}};
extern "C" __global__ void __launch_bounds__({threads}, {blocks}) {name}(const __grid_constant__ Params p) {{ {call}; }}
)",
                  fmt::arg("bits", job_.wide_offsets ? 64 : 32), fmt::arg("skeleton", skeleton),
                  fmt::arg("map", launch.mapped ? "TensorMap map; " : ""), fmt::arg("pointers", pointers_.size()),
                  fmt::arg("sizes", sizes_.size()),
                  fmt::arg("numbers", numbers_.empty() ? "" : fmt::format("float numbers[{}]; ", numbers_.size())),
                  fmt::arg("members", text_), fmt::arg("threads", launch.threads), fmt::arg("blocks", blocks_on_sm),
                  fmt::arg("name", kKernelName), fmt::arg("call", call));
  launch.pointers = std::move(pointers_);
  launch.sizes = std::move(sizes_);
  launch.numbers = std::move(numbers_);
  return launch;
}

}  // namespace glowplug::gpu
