#pragma once

#include <deque>
#include <mutex>

#include "core/tensor.h"

namespace glowplug::cpu {

// Keeps the memory of the last few large tensors that were dropped. The C library hands such blocks back to the system,
// and touching new pages takes longer than most kernels do. Thread-safe; tensors may outlive it.
class TensorPool : public std::enable_shared_from_this<TensorPool> {
 public:
  Tensor allocate(DType dtype, Extents extents);

 private:
  Tensor take(size_t bytes);
  void keep(Tensor block);

  std::mutex mutex_;
  std::deque<Tensor> idle_;  // the oldest first
};

}  // namespace glowplug::cpu
