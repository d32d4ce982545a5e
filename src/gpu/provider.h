#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/precision.h"
#include "gpu/bundle.h"
#include "provider/provider.h"

namespace glowplug::gpu {

struct Settings {
  int device_id = 0;
  Precision precision = Precision::kFp32;
  // "sm_86": build under that architecture's limits, in place of the card's own.
  std::string arch;
  // With `arch`: use no card. Engines are built and can describe themselves, but cannot run.
  bool build_only = false;
  // Whether tactics are timed as an engine is built, or never. If unset, they are at Engine::tune.
  std::optional<bool> tune = false;
  // For tests: where a kernel has tactics whose description holds all of these, take the best of those.
  std::vector<std::string> tactic_words;
  // For finding races: no graph, no overlap between kernels, no reuse of buffers, and an arena filled with NaNs.
  bool serial = false;
  // Refuse the nodes whose result depends on the order in which threads run.
  bool deterministic = false;
  size_t memory_limit = 0;
  uintptr_t application_stream = 0;
  DiskCache::Settings cache;
  // Of a compiled model. If it was made for this card's architecture, NVRTC may be missing.
  std::shared_ptr<Bundle> bundle;
  bool use_nvrtc = true;
};

// Throws a kDevice Error that says what is missing and how to get it.
std::unique_ptr<Provider> make_provider(const Settings& settings);

struct Report {
  struct Card {
    std::string name;
    std::string arch;
    size_t memory_bytes = 0;
  };
  std::vector<Card> cards;
  std::string driver_version;  // of CUDA; empty if there is no driver
  std::string nvrtc_version;   // empty if NVRTC was not found
  // What keeps the GPU from being used, each with its remedy. Empty if all is well.
  std::vector<std::string> problems;
};
// Creates no CUDA context, but starts the driver.
Report report();
// Whether there are a driver and NVRTC, and CUDA_VISIBLE_DEVICES does not hide all cards. This starts nothing, so
// processes that are forked afterwards can use the GPU.
bool is_installed();

// A folder to search for libnvrtc before the loader's own, such as that of NVIDIA's wheel.
void add_nvrtc_directory(const std::string& directory);

}  // namespace glowplug::gpu
