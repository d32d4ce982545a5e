#include "ir/interpreter/elements.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <string>

#include "core/narrow_float.h"

namespace glowplug::ir::interpreter {
namespace {

// Memory goes through memcpy, as it may be unaligned.
template <class Stored, class T, class Convert>
void read_as(const Tensor& tensor, int64_t first, std::span<T> values, Convert convert) {
  const auto* data = static_cast<const std::byte*>(tensor.data()) + first * sizeof(Stored);
  for (size_t i = 0; i < values.size(); ++i) {
    Stored stored;
    std::memcpy(&stored, data + i * sizeof stored, sizeof stored);
    values[i] = convert(stored);
  }
}

template <class Stored, class T, class Convert>
void write_as(const Tensor& tensor, int64_t first, std::span<const T> values, Convert convert) {
  std::ranges::transform(values, static_cast<Stored*>(tensor.data()) + first, convert);
}

template <class T>
void read_floats(const Tensor& tensor, int64_t first, std::span<T> values) {
  switch (tensor.dtype()) {
    case DType::kFloat32: return read_as<float>(tensor, first, values, [](float x) { return x; });
    case DType::kFloat16: return read_as<uint16_t>(tensor, first, values, [](uint16_t x) { return from_fp16(x); });
    case DType::kBfloat16: return read_as<uint16_t>(tensor, first, values, [](uint16_t x) { return from_bf16(x); });
    default:
      for (T& value : values) value = static_cast<T>(tensor.float_at(first++));
  }
}

template <class T>
void write_floats(const Tensor& tensor, int64_t first, std::span<const T> values) {
  switch (tensor.dtype()) {
    case DType::kFloat32: return write_as<float>(tensor, first, values, [](float x) { return x; });
    case DType::kFloat16: return write_as<uint16_t>(tensor, first, values, [](float x) { return to_fp16(x); });
    case DType::kBfloat16: return write_as<uint16_t>(tensor, first, values, [](float x) { return to_bf16(x); });
    default:
      for (const T value : values) {
        tensor.set_float(first++, tensor.dtype() == DType::kFloat64 ? value : static_cast<float>(value));
      }
  }
}

void cast_through_fp32(const Tensor& source, const Tensor& target) {
  std::array<float, 2048> buffer{};
  const int64_t size = source.size();
  for (int64_t first = 0; first < size; first += buffer.size()) {
    const std::span<float> run(buffer.data(), std::min<int64_t>(buffer.size(), size - first));
    read_floats(source, first, run);
    write_floats<float>(target, first, run);
  }
}

}  // namespace

void read(const Tensor& tensor, int64_t first, std::span<double> values) { read_floats(tensor, first, values); }

void write(const Tensor& tensor, int64_t first, std::span<const double> values) { write_floats(tensor, first, values); }

void read(const Tensor& tensor, int64_t first, std::span<Integer> values) {
  for (Integer& value : values) {
    const int64_t bits = tensor.integer_at(first++);
    value = tensor.dtype() == DType::kUint64 ? Integer{static_cast<uint64_t>(bits)} : Integer{bits};
  }
}

void write(const Tensor& tensor, int64_t first, std::span<const Integer> values) {
  for (const Integer value : values) tensor.set_integer(first++, static_cast<int64_t>(value));
}

void cast(const Tensor& source, const Tensor& target) {
  const DType from = source.dtype();
  const DType to = target.dtype();
  const bool exact_in_fp32 = is_float(from) ? bits_of(from) <= 32 : bits_of(from) <= 16;
  if (exact_in_fp32 && is_float(to)) return cast_through_fp32(source, target);
  const int64_t size = source.size();
  for (int64_t i = 0; i < size; ++i) {
    if (from == DType::kUint64 && to == DType::kFloat32) {
      target.set_float(i, static_cast<float>(static_cast<uint64_t>(source.integer_at(i))));
    } else if (is_float(from) || (from == DType::kUint64 && is_float(to))) {
      target.set_float(i, source.float_at(i));
    } else {
      target.set_integer(i, source.integer_at(i));
    }
  }
}

void copy_element(const Tensor& source, int64_t from, const Tensor& target, int64_t to) {
  if (source.dtype() == DType::kString) {
    target.as<std::string>()[to] = source.as<std::string>()[from];
  } else if (bits_of(source.dtype()) < 8) {
    target.set_float(to, source.float_at(from));
  } else {
    const size_t size = bytes_of(source.dtype());
    std::memcpy(static_cast<char*>(target.data()) + to * size, static_cast<char*>(source.data()) + from * size, size);
  }
}

Extents strides_of(const Extents& extents) { return evaluate(row_major_strides(to_shape(extents)), {}); }

int64_t offset_of(const Extents& index, const Extents& strides) {
  return std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0});
}

}  // namespace glowplug::ir::interpreter
