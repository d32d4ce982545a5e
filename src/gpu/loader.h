#pragma once

#include <mutex>
#include <optional>
#include <span>
#include <unordered_map>

#include "gpu/card.h"
#include "gpu/compiler.h"
#include "gpu/kernel.h"

namespace glowplug::gpu {

struct Function {
  Owned<CUmodule> module;
  CUfunction handle = nullptr;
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
  Loader(const Card* card, CompileTarget target) : card_(card), target_(target) {}
  std::vector<LoadedKernel> load(std::vector<Kernel> kernels);

 private:
  Function build(const Kernel& kernel) const;
  void upload(std::span<const std::pair<const WeightRecipe*, DeviceWeights*>> missing) const;

  const Card* card_;
  CompileTarget target_;
  std::mutex mutex_;
  std::unordered_map<std::string, std::weak_ptr<const Function>> functions_;  // by source
  std::unordered_map<uint64_t, std::weak_ptr<const DeviceWeights>> weights_;
};

}  // namespace glowplug::gpu
