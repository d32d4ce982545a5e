#pragma once

#include <map>
#include <mutex>

#include "gpu/card.h"

namespace glowplug::gpu {

// Device memory for the tensors between segments. Freed blocks are kept, as the driver's own free stalls the card.
class TensorPool : public std::enable_shared_from_this<TensorPool> {
 public:
  Owned<char*> allocate(const Card& card, size_t bytes);
  void trim();

 private:
  std::mutex mutex_;
  std::multimap<size_t, Owned<char*>> free_;  // by size, a power of two
};

}  // namespace glowplug::gpu
