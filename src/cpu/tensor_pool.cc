#include "cpu/tensor_pool.h"

#include <algorithm>

#include "cpu/pages.h"

namespace glowplug::cpu {
namespace {

constexpr size_t kSmallestKept = size_t{256} << 10;
constexpr size_t kLargestKept = size_t{64} << 20;
constexpr size_t kMostKept = 8;

// A large one has huge pages, as touching small ones for the first time can take longer than the model.
Tensor new_block(size_t bytes) {
  constexpr size_t kLarge = size_t{4} << 20;
  const Extents extents = {static_cast<int64_t>(bytes)};
  if (bytes < kLarge) return {DType::kUint8, extents};
  const auto pages = std::make_shared<Pages>(bytes);
  return {DType::kUint8, extents, pages->data(), pages};
}

}  // namespace

Tensor TensorPool::allocate(DType dtype, Extents extents) {
  double size = bits_of(dtype) / 8.0;  // which cannot overflow
  for (const int64_t extent : extents) size *= static_cast<double>(std::max<int64_t>(extent, 0));
  const bool needs_initialising = dtype == DType::kString || bits_of(dtype) < 8;
  if (needs_initialising || size < kSmallestKept || size > kLargestKept) return {dtype, std::move(extents)};

  Tensor block = take(static_cast<size_t>(size));
  void* data = block.data();
  const auto give_back = [home = weak_from_this(), block](void*) {
    if (const auto pool = home.lock()) pool->keep(block);
  };
  return {dtype, std::move(extents), data, std::shared_ptr<void>(data, give_back)};
}

Tensor TensorPool::take(size_t bytes) {
  const std::lock_guard lock(mutex_);
  const auto fits = [&](const Tensor& block) { return block.bytes() >= bytes && block.bytes() <= bytes + bytes / 4; };
  const auto found = std::ranges::find_if(idle_, fits);
  if (found == idle_.end()) return new_block(bytes);
  Tensor block = std::move(*found);
  idle_.erase(found);
  return block;
}

void TensorPool::keep(Tensor block) {
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(block));
  if (idle_.size() > kMostKept) idle_.pop_front();
}

}  // namespace glowplug::cpu
