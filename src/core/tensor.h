#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "core/dim.h"
#include "core/dtype.h"

namespace glowplug {

enum class Memory : uint8_t { kHost, kDevice };

// A dense row-major array. Copies share the data. A bool is one byte, 0 or 1; a string is a std::string.
class Tensor {
 public:
  Tensor() = default;
  // Uninitialised host memory, aligned to 64 bytes.
  Tensor(DType dtype, Extents extents);
  // Memory that something else provides, which `owner` (if any) keeps alive. A file's weights may be unaligned.
  Tensor(DType dtype, Extents extents, void* data, std::shared_ptr<const void> owner, Memory memory = Memory::kHost);

  DType dtype() const { return dtype_; }
  const Extents& extents() const { return extents_; }
  int rank() const { return static_cast<int>(extents_.size()); }
  int64_t size() const { return element_count(extents_); }
  size_t bytes() const { return bytes_of(dtype_, size()); }
  Memory memory() const { return memory_; }
  void* data() const { return data_; }
  const std::shared_ptr<const void>& owner() const { return owner_; }
  template <class T>
  std::span<T> as() const {
    return {static_cast<T*>(data_), static_cast<size_t>(size())};
  }

  // The leading elements under another shape.
  Tensor viewed_as(Extents extents) const;

  // Single elements of a host tensor of any numeric type, converted as Cast does. For small tensors and tests.
  double float_at(int64_t index) const;
  int64_t integer_at(int64_t index) const;
  void set_float(int64_t index, double value) const;
  void set_integer(int64_t index, int64_t value) const;

 private:
  DType dtype_ = DType::kFloat32;
  Memory memory_ = Memory::kHost;
  Extents extents_{0};
  void* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

}  // namespace glowplug
