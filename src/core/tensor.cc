#include "core/tensor.h"

#include <cmath>
#include <cstring>
#include <limits>
#include <new>
#include <string>
#include <vector>

#include "core/error.h"
#include "core/narrow_float.h"

namespace glowplug {
namespace {

constexpr std::align_val_t kAlignment{64};

void check_size(DType dtype, const Extents& extents) {
  int64_t bits = bits_of(dtype);
  bool overflows = false;
  bool empty = false;
  for (const int64_t extent : extents) {
    if (extent < 0) fail(ErrorKind::kInvalidArgument, "the shape {} has a negative size", to_string(extents));
    empty = empty || extent == 0;
    overflows = __builtin_mul_overflow(bits, extent, &bits) || overflows;
  }
  if (overflows && !empty) fail(ErrorKind::kInvalidArgument, "a tensor of shape {} is too large", to_string(extents));
}

// Elements go through memcpy, as they may be unaligned.
template <class T>
T load(const Tensor& tensor, int64_t index) {
  T value;
  std::memcpy(&value, static_cast<const std::byte*>(tensor.data()) + index * sizeof(T), sizeof(T));
  return value;
}

template <class T>
void store(const Tensor& tensor, int64_t index, T value) {
  std::memcpy(static_cast<std::byte*>(tensor.data()) + index * sizeof(T), &value, sizeof(T));
}

int numeric_bits(const Tensor& tensor) {
  if (tensor.dtype() == DType::kString) fail(ErrorKind::kUnsupported, "expected numbers, got strings");
  return bits_of(tensor.dtype());
}

uint64_t load_bits(const Tensor& tensor, int64_t index) {
  switch (const int bits = numeric_bits(tensor)) {
    case 64: return load<uint64_t>(tensor, index);
    case 32: return load<uint32_t>(tensor, index);
    case 16: return load<uint16_t>(tensor, index);
    default: return (load<uint8_t>(tensor, index * bits / 8) >> (index * bits % 8)) & ((1U << bits) - 1);
  }
}

void store_bits(const Tensor& tensor, int64_t index, uint64_t value) {
  switch (const int bits = numeric_bits(tensor)) {
    case 64: return store<uint64_t>(tensor, index, value);
    case 32: return store<uint32_t>(tensor, index, value);
    case 16: return store<uint16_t>(tensor, index, value);
    case 8: return store<uint8_t>(tensor, index, value);
    default: {
      const int64_t byte = index * bits / 8;
      const int64_t shift = index * bits % 8;
      const unsigned mask = ((1U << bits) - 1) << shift;
      store<uint8_t>(tensor, byte, (load<uint8_t>(tensor, byte) & ~mask) | ((value << shift) & mask));
    }
  }
}

template <class T>
T truncate_saturating(double value) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(value)) return 0;
  if (value >= static_cast<double>(Limits::max())) return Limits::max();
  if (value <= static_cast<double>(Limits::min())) return Limits::min();
  return static_cast<T>(value);
}

}  // namespace

Tensor::Tensor(DType dtype, Extents extents) : dtype_(dtype), extents_(std::move(extents)) {
  check_size(dtype_, extents_);
  if (dtype_ == DType::kString) {
    auto strings = std::make_shared<std::vector<std::string>>(size());
    data_ = strings->data();
    owner_ = std::move(strings);
    return;
  }
  data_ = ::operator new(bytes(), kAlignment);
  owner_ = std::shared_ptr<void>(data_, [](void* data) { ::operator delete(data, kAlignment); });
  // The unused bits of a packed type's last byte are hashed and compared with the rest.
  if (bits_of(dtype_) < 8) std::memset(data_, 0, bytes());
}

Tensor::Tensor(DType dtype, Extents extents, void* data, std::shared_ptr<const void> owner, Memory memory)
    : dtype_(dtype), memory_(memory), extents_(std::move(extents)), data_(data), owner_(std::move(owner)) {}

Tensor Tensor::viewed_as(Extents extents) const {
  if (element_count(extents) > size()) {
    fail(ErrorKind::kInternal, "a tensor of shape {} cannot be viewed as {}", to_string(extents_), to_string(extents));
  }
  return {dtype_, std::move(extents), data_, owner_, memory_};
}

double Tensor::float_at(int64_t index) const {
  if (dtype_ == DType::kFloat32) return load<float>(*this, index);
  if (dtype_ == DType::kFloat64) return load<double>(*this, index);
  if (dtype_ == DType::kUint64) return static_cast<double>(load<uint64_t>(*this, index));
  if (is_float(dtype_)) return decode_narrow(dtype_, load_bits(*this, index));
  return static_cast<double>(integer_at(index));
}

int64_t Tensor::integer_at(int64_t index) const {
  if (dtype_ == DType::kInt64) return load<int64_t>(*this, index);
  if (is_float(dtype_)) return truncate_saturating<int64_t>(float_at(index));
  return wrap_integer(dtype_, static_cast<int64_t>(load_bits(*this, index)));
}

void Tensor::set_float(int64_t index, double value) const {
  if (dtype_ == DType::kFloat32) return store(*this, index, static_cast<float>(value));
  if (dtype_ == DType::kFloat64) return store(*this, index, value);
  if (dtype_ == DType::kUint64) return store(*this, index, truncate_saturating<uint64_t>(value));
  if (dtype_ == DType::kBool) return store(*this, index, value != 0);
  store_bits(*this, index, is_float(dtype_) ? encode_narrow(dtype_, value) : truncate_saturating<int64_t>(value));
}

void Tensor::set_integer(int64_t index, int64_t value) const {
  if (dtype_ == DType::kInt64) return store(*this, index, value);
  if (dtype_ == DType::kFloat32) return store(*this, index, static_cast<float>(value));
  if (dtype_ == DType::kBool) return store(*this, index, value != 0);
  if (is_float(dtype_)) return set_float(index, static_cast<double>(value));
  store_bits(*this, index, value);
}

}  // namespace glowplug
