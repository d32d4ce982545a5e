#pragma once

#include <mutex>
#include <unordered_map>

#include "gpu/card.h"
#include "gpu/tensor_pool.h"
#include "ort_plugin/ort.h"

// What lets a build of ONNX Runtime without CUDA hold tensors on a card.
namespace glowplug::ort_plugin {

Ort::MemoryInfo memory_info_for(int device_id);

class CardAllocator : public OrtAllocator {
 public:
  explicit CardAllocator(int device_id);

 private:
  void* allocate(size_t bytes);
  void release(void* address);

  int device_id_;
  Ort::MemoryInfo info_;
  std::mutex mutex_;
  std::optional<gpu::Card> card_;  // opened late: ONNX Runtime makes an allocator for each card as it registers us
  std::shared_ptr<gpu::TensorPool> pool_ = std::make_shared<gpu::TensorPool>();
  std::unordered_map<void*, gpu::Owned<char*>> blocks_;
};

// It has no state, so every caller gets the same one.
OrtDataTransferImpl* data_transfer();

}  // namespace glowplug::ort_plugin
