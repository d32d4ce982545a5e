#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <vector>

#include "cpu/pages.h"
#include "ir/graph.h"

namespace glowplug::cpu {

enum class ConstantUse : uint8_t {
  kNone,
  kTable,  // only looked up, which works at any alignment
  kBias,   // only added to sums of products, so it loses its negligible numbers as their weights do
  kAny,
};

// The constants of a provider's engines, each made once and kept while the provider lives. Thread-safe.
class WeightStore {
 public:
  // The data of a constant node. A stored tensor is used where it lies, unless it must be aligned and is not.
  const std::byte* plain(ir::Value constant, ConstantUse use);

  // A constant in a kernel's own layout, which `layout` identifies and `fill` writes.
  const std::byte* packed(ir::Value constant, const Extents& layout, size_t bytes,
                          const std::function<void(std::byte* target)>& fill);

 private:
  struct Entry {
    std::mutex mutex;
    bool ready = false;
    std::byte* data = nullptr;
    Tensor owner;
  };
  using Key = std::pair<uint64_t, Extents>;

  const std::byte* find_or_make(const Key& key, const std::function<void(Entry&)>& make);
  std::byte* allocate(size_t bytes);

  std::mutex mutex_;
  std::map<Key, Entry> entries_;
  std::vector<Pages> slabs_;
  size_t used_ = 0;  // of the last slab
};

}  // namespace glowplug::cpu
