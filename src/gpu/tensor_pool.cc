#include "gpu/tensor_pool.h"

#include <algorithm>
#include <bit>

namespace glowplug::gpu {

Owned<char*> TensorPool::allocate(const Card& card, size_t bytes) {
  constexpr size_t kLargestKept = size_t{256} << 20;
  if (bytes > kLargestKept) return card.allocate(bytes);
  const size_t size = std::bit_ceil(std::max<size_t>(bytes, 512));
  Owned<char*> block;
  {
    const std::lock_guard lock(mutex_);
    if (auto kept = free_.extract(size)) block = std::move(kept.mapped());
  }
  if (!block) block = card.allocate(size);
  return {block.get(), [home = weak_from_this(), block, size](char*) {
            if (const auto pool = home.lock()) {
              const std::lock_guard lock(pool->mutex_);
              pool->free_.emplace(size, block);
            }
          }};
}

void TensorPool::trim() {
  std::multimap<size_t, Owned<char*>> doomed;  // freed after the lock is released
  const std::lock_guard lock(mutex_);
  doomed.swap(free_);
}

}  // namespace glowplug::gpu
