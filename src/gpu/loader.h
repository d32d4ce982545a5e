#pragma once

#include <mutex>
#include <optional>
#include <span>
#include <unordered_map>

#include "gpu/card.h"
#include "gpu/compiler.h"
#include "gpu/disk_cache.h"
#include "gpu/kernel.h"
#include "provider/provider.h"

namespace glowplug::gpu {

struct Function {
  Owned<CUmodule> module;
  CUfunction handle = nullptr;
  std::string failure;  // why it did not compile
};

struct DeviceWeights {
  Owned<char*> data;
  size_t bytes = 0;
  bool overflowed = false;
};

// A kernel that is ready to launch.
struct LoadedKernel {
  Kernel kernel;
  std::shared_ptr<const Function> function;
  std::vector<std::shared_ptr<const DeviceWeights>> weights;  // beside kernel.pointers; null for a buffer
};

// Compiles kernels and packs their weights, in parallel, each distinct one once for as long as an engine uses it.
class Loader {
 public:
  // With no card, kernels are only compiled.
  Loader(const Card* card, CompileTarget target, const DiskCache::Settings& cache)
      : card_(card), target_(target), toolchain_(describe_toolchain(target)), cache_(cache) {}
  std::vector<LoadedKernel> load(std::vector<Kernel> kernels);

  const Card* card() const { return card_; }
  const std::string& toolchain() const { return toolchain_; }
  const DiskCache& cache() const { return cache_; }
  ProviderCounters counters() const { return {compiled_, cache_hits_, card_ ? card_->allocated_bytes() : 0}; }

 private:
  Function build(const Kernel& kernel);
  Function load_image(const Kernel& kernel, const std::string& image) const;
  void upload(std::span<const std::pair<const WeightRecipe*, DeviceWeights*>> missing) const;

  const Card* card_;
  CompileTarget target_;
  std::string toolchain_;
  DiskCache cache_;
  std::atomic<uint64_t> compiled_ = 0;
  std::atomic<uint64_t> cache_hits_ = 0;
  std::mutex mutex_;
  std::unordered_map<std::string, std::weak_ptr<const Function>> functions_;  // by source
  std::unordered_map<uint64_t, std::weak_ptr<const DeviceWeights>> weights_;
};

}  // namespace glowplug::gpu
