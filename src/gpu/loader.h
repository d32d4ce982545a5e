#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <stop_token>
#include <unordered_map>

#include "gpu/bundle.h"
#include "gpu/card.h"
#include "gpu/compiler.h"
#include "gpu/kernel.h"
#include "provider/provider.h"

namespace glowplug::gpu {

struct Function {
  Owned<CUmodule> module;
  CUfunction handle = nullptr;
  std::string failure;  // why it did not compile
  std::string image;    // kept only for a bundle that is recording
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
  // `bundle` may be null. Throws if NVRTC is missing, unless the bundle has kernels for the target.
  Loader(const Card* card, CompileTarget target, const DiskCache::Settings& cache, std::shared_ptr<Bundle> bundle,
         bool use_nvrtc);
  std::vector<LoadedKernel> load(std::vector<Kernel> kernels);
  // Compiles what load() would, without making its other callers wait. It finds these for as long as they are held.
  std::vector<std::shared_ptr<const Function>> build_ahead(std::span<const Kernel> kernels,
                                                           const std::stop_token& stop);
  // Puts the kernel into the bundle, if that is recording.
  void record(const LoadedKernel& loaded) const {
    bundle_->record(target_key_ + loaded.kernel.source, loaded.function->image);
  }

  const Card* card() const { return card_; }
  const std::string& nvrtc() const { return nvrtc_; }  // its version, or empty if it is missing
  // Keys in the cache and the bundle start with this.
  const std::string& target_key() const { return target_key_; }
  Bundle& bundle() const { return *bundle_; }
  const DiskCache& cache() const { return cache_; }
  ProviderCounters counters() const { return {compiled_, cache_hits_, card_ ? card_->allocated_bytes() : 0}; }

 private:
  Function build(const Kernel& kernel, nvrtc::Pool& pool);
  Function load_image(const Kernel& kernel, const std::string& image) const;
  using MissingWeights = std::vector<std::pair<const WeightRecipe*, DeviceWeights*>>;
  // Weights that are likely to be dropped together.
  using Lots = std::map<std::pair<const Function*, WeightRecipe::Form>, MissingWeights>;
  void upload(const Lots& lots) const;

  const Card* card_;
  CompileTarget target_;
  std::string target_key_;
  std::string nvrtc_;
  std::shared_ptr<Bundle> bundle_;
  DiskCache cache_;
  std::atomic<uint64_t> compiled_ = 0;
  std::atomic<uint64_t> cache_hits_ = 0;
  mutable std::mutex loading_;
  std::mutex mutex_;
  std::unordered_map<std::string, std::weak_ptr<const Function>> functions_;  // by source
  std::unordered_map<uint64_t, std::weak_ptr<const DeviceWeights>> weights_;
};

}  // namespace glowplug::gpu
