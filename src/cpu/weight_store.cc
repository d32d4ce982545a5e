#include "cpu/weight_store.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "cpu/constants.h"
#include "cpu/loops/folds.h"

namespace glowplug::cpu {
namespace {

// Slabs grow, so that a small model takes little and a large one gets huge pages.
constexpr size_t kFirstSlab = size_t{1} << 20;
constexpr size_t kLargestSlab = size_t{256} << 20;

}  // namespace

const std::byte* WeightStore::plain(ir::Value constant, ConstantUse use) {
  return find_or_make({constant->fingerprint, {static_cast<int64_t>(use)}}, [&](Entry& entry) {
    const Tensor tensor = constant_data(constant, constant->dtype);
    if (use == ConstantUse::kBias && tensor.dtype() == DType::kFloat32) {
      entry.owner = Tensor(tensor.dtype(), tensor.extents());
      std::memcpy(entry.owner.data(), tensor.data(), tensor.bytes());
      drop_negligible(entry.owner.as<float>());
    } else {
      entry.owner = use == ConstantUse::kTable ? tensor : aligned_to_element(tensor);
    }
    entry.data = static_cast<std::byte*>(entry.owner.data());
  });
}

const std::byte* WeightStore::packed(ir::Value constant, const Extents& layout, size_t bytes,
                                     const std::function<void(std::byte*)>& fill) {
  return find_or_make({constant->fingerprint, layout}, [&](Entry& entry) {
    entry.data = allocate(bytes);
    fill(entry.data);
  });
}

const std::byte* WeightStore::find_or_make(const Key& key, const std::function<void(Entry&)>& make) {
  std::unique_lock store_lock(mutex_);
  Entry& entry = entries_[key];
  store_lock.unlock();

  const std::lock_guard entry_lock(entry.mutex);
  if (!entry.ready) make(entry);
  entry.ready = true;
  return entry.data;
}

std::byte* WeightStore::allocate(size_t bytes) {
  bytes = round_up(static_cast<int64_t>(bytes), kCacheLine);
  const std::lock_guard lock(mutex_);
  if (slabs_.empty() || used_ + bytes > slabs_.back().bytes()) {
    const size_t next = slabs_.empty() ? kFirstSlab : std::min(8 * slabs_.back().bytes(), kLargestSlab);
    slabs_.emplace_back(std::max(bytes, next));
    used_ = 0;
  }
  return slabs_.back().data() + std::exchange(used_, used_ + bytes);
}

}  // namespace glowplug::cpu
