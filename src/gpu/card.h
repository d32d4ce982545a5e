#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "gpu/device_spec.h"
#include "gpu/driver.h"

namespace glowplug::gpu {

struct CardInfo {
  std::string name;
  DeviceSpec spec;
  size_t memory_bytes = 0;
  double cycles_per_second = 0;
  double bytes_per_second = 0;  // of its memory
};
int card_count();
CardInfo describe_card(int ordinal);

// A driver object that is destroyed with its last copy, from any thread.
template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

// One GPU's primary context, which PyTorch and others in the process share. It is never released: making it again
// would cost the next session a third of a second.
class Card {
 public:
  // `memory_limit` bounds what allocate() has given out at any time. 0 means no limit.
  explicit Card(int ordinal, size_t memory_limit = 0);
  size_t allocated_bytes() const { return *allocated_; }
  size_t bytes_in_use() const;  // by every process
  const CardInfo& info() const { return info_; }

  // Makes the context current for its lifetime. Driver calls need one; the methods below bring their own.
  class Scope {
   public:
    explicit Scope(const Card& card);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
  };

  Owned<char*> allocate(size_t bytes) const;
  // Zeroed host memory that kernels can reach at the same address.
  Owned<char*> allocate_mapped(size_t bytes) const;
  Owned<CUstream> make_stream() const;
  Owned<CUevent> make_event() const;
  Owned<CUmodule> load_module(const std::string& image) const;
  // Returns when the copy is complete. Either side may be host or device memory.
  void copy(void* target, const void* source, size_t bytes) const;

  template <class Handle, class Destroy>
  Owned<Handle> own(Handle handle, Destroy destroy) const {
    return {handle, [context = context_, destroy = std::move(destroy)](Handle doomed) {
              // This fails only once the process is exiting, when the driver has freed everything itself.
              if (driver().cuCtxPushCurrent(context) != CUDA_SUCCESS) return;
              destroy(doomed);
              driver().cuCtxPopCurrent(nullptr);
            }};
  }

 private:
  CardInfo info_;
  CUcontext context_ = nullptr;
  size_t memory_limit_;
  std::shared_ptr<std::atomic<size_t>> allocated_ = std::make_shared<std::atomic<size_t>>(0);
};

inline CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }
void copy_async(void* target, const void* source, size_t bytes, CUstream stream);

}  // namespace glowplug::gpu
