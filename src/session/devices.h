#pragma once

#include <memory>
#include <mutex>
#include <span>

#include "provider/provider.h"
#include "session/options.h"

namespace glowplug::gpu {
class Bundle;
}

namespace glowplug::session {

// The providers of one session, and the copies between their memories.
class Devices {
 public:
  // `bundle` may be null.
  Devices(Options options, const std::shared_ptr<gpu::Bundle>& bundle);

  const Options& options() const { return options_; }
  Device preferred() const { return gpu_ ? Device::kGpu : Device::kCpu; }
  // Whether engines for that device are built but cannot run.
  bool only_builds(Device device) const { return device == Device::kGpu && options_.gpu_build_only; }
  Provider& provider(Device device);
  bool builds_kernels() const { return !gpu_ || gpu_->builds_kernels(); }
  void await_application();
  void trim();
  ProviderCounters counters() const { return gpu_ ? gpu_->counters() : ProviderCounters(); }

  Tensor allocate(DType dtype, Extents extents, Memory memory);
  bool has_device_memory() const { return gpu_ && !options_.gpu_build_only; }
  void copy(const Tensor& source, const Tensor& target);
  Tensor copy_to(Memory memory, const Tensor& tensor);
  Tensor copy_to_host(const Tensor& tensor) { return copy_to(Memory::kHost, tensor); }
  Tensor on_host(const Tensor& tensor) { return tensor.memory() == Memory::kHost ? tensor : copy_to_host(tensor); }
  Tensor slice(const Tensor& tensor, int axis, int64_t start, int64_t size);
  // On the device if any part is.
  Tensor concat(std::span<const Tensor> parts, int axis);

 private:
  void copy(const Tensor& source, const Tensor& target, const RowCopy& rows);

  Options options_;
  std::unique_ptr<Provider> gpu_;
  std::unique_ptr<Provider> cpu_;  // made when first needed, since it starts threads
  std::once_flag cpu_made_;
};

inline const char* name_of(Device device) { return device == Device::kGpu ? "gpu" : "cpu"; }

}  // namespace glowplug::session
