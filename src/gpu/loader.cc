#include "gpu/loader.h"

#include <unordered_set>

#include "core/log.h"
#include "gpu/packing.h"
#include "gpu/parallel.h"
#include "provider/memory_plan.h"

namespace glowplug::gpu {
namespace {

// Gives the entry that is alive under `key`, or an empty new one that is also put on the list of work to do.
template <class Map, class Key, class Source, class Value>
std::shared_ptr<const Value> find_or_order(Map& known, const Key& key, const Source& source,
                                           std::vector<std::pair<const Source*, Value*>>& missing) {
  auto& entry = known[key];
  if (auto alive = entry.lock()) return alive;
  auto made = std::make_shared<Value>();
  missing.emplace_back(&source, made.get());
  entry = made;
  return made;
}

}  // namespace

Loader::Loader(const Card* card, CompileTarget target, const DiskCache::Settings& cache, std::shared_ptr<Bundle> bundle,
               bool use_nvrtc)
    : card_(card),
      target_(target),
      target_key_(describe_target(target) + "\n"),
      bundle_(bundle ? std::move(bundle) : std::make_shared<Bundle>(Bundle::Entries())),
      cache_(cache) {
  try {
    if (!use_nvrtc) fail(ErrorKind::kDevice, "gpu_nvrtc is false");
    nvrtc_ = nvrtc_version(target.newest_cuda);
  } catch (const Error& error) {
    if (bundle_->find(target_key_)) return;
    if (bundle_->entries().empty()) throw;
    throw error.within(fmt::format("the model was not compiled for sm_{} by this release", target.arch));
  }
}

std::vector<LoadedKernel> Loader::load(std::vector<Kernel> kernels) {
  const std::lock_guard lock(mutex_);
  std::erase_if(functions_, [](const auto& entry) { return entry.second.expired(); });
  std::erase_if(weights_, [](const auto& entry) { return entry.second.expired(); });

  // If anything fails, unfinished entries die with this list, before the lock is released.
  std::vector<LoadedKernel> loaded(kernels.size());
  std::vector<std::pair<const Kernel*, Function*>> to_build;
  Lots to_upload;
  for (size_t i = 0; i < kernels.size(); ++i) {
    const Kernel& kernel = loaded[i].kernel = std::move(kernels[i]);
    loaded[i].function = find_or_order(functions_, kernel.source, kernel, to_build);
    for (const auto& pointer : kernel.pointers) {
      const auto* recipe = std::get_if<WeightRecipe>(&pointer);
      auto& weights = loaded[i].weights.emplace_back();
      if (recipe == nullptr || card_ == nullptr) continue;
      weights = find_or_order(weights_, key_of(*recipe), *recipe, to_upload[{loaded[i].function.get(), recipe->form}]);
    }
  }
  log(LogLevel::kInfo, fmt::format("compiling {} kernels for {} regions", to_build.size(), loaded.size()));
  const uint64_t compiled_before = compiled_;
  std::future<void> uploaded = std::async(std::launch::async, [&] { upload(to_upload); });
  nvrtc::Pool pool;
  in_parallel(to_build.size(), [&](size_t i) { *to_build[i].second = build(*to_build[i].first, pool); });
  if (compiled_ != compiled_before) cache_.shrink();
  uploaded.get();
  return loaded;
}

std::vector<std::shared_ptr<const Function>> Loader::build_ahead(std::span<const Kernel> kernels,
                                                                 const std::stop_token& stop) {
  std::unordered_set<std::string_view> sources;
  std::vector<const Kernel*> distinct;
  for (const Kernel& kernel : kernels) {
    if (sources.insert(kernel.source).second) distinct.push_back(&kernel);
  }
  std::vector<std::shared_ptr<const Function>> functions(distinct.size());
  nvrtc::Pool pool;
  in_parallel(distinct.size(), [&](size_t i) {
    std::unique_lock lock(mutex_);
    functions[i] = functions_[distinct[i]->source].lock();
    if (functions[i] || stop.stop_requested()) return;
    lock.unlock();
    functions[i] = std::make_shared<const Function>(build(*distinct[i], pool));
    lock.lock();
    if (auto& known = functions_[distinct[i]->source]; known.expired()) known = functions[i];
  });
  return functions;
}

Function Loader::build(const Kernel& kernel, nvrtc::Pool& pool) {
  log(LogLevel::kVerbose, kernel.source);
  const std::string key = fmt::format("NVRTC {}, {}{}", nvrtc_, target_key_, kernel.source);
  for (const bool is_bundled : {true, false}) {
    const auto image = is_bundled ? bundle_->find(target_key_ + kernel.source) : cache_.find(DiskCache::kKernel, key);
    if (!image) continue;
    try {
      Function function = load_image(kernel, *image);
      ++cache_hits_;
      return function;
    } catch (const Error& error) {
      log(LogLevel::kInfo, fmt::format("compiling a cached kernel again: {}", error.what()));
    }
  }
  if (nvrtc_.empty()) return {.failure = "the compiled model has no kernel for these shapes, and there is no NVRTC"};
  std::string image;
  try {
    image = compile_kernel(kernel.source, target_, pool);
  } catch (const Error& error) {
    return {.failure = error.what()};
  }
  ++compiled_;
  cache_.store(DiskCache::kKernel, key, image);
  return load_image(kernel, image);
}

Function Loader::load_image(const Kernel& kernel, const std::string& image) const {
  Function function{.image = bundle_->is_recording() ? image : ""};
  if (card_ == nullptr) return function;
  // The driver loads one at a time anyway, and a call that needs it would queue behind all that are waiting.
  const std::lock_guard lock(loading_);
  function.module = card_->load_module(image);
  const Card::Scope scope(*card_);
  const auto set = [&](CUfunction_attribute attribute, int value) {
    check(driver().cuFuncSetAttribute(function.handle, attribute, value), "configuring a kernel");
  };
  check(driver().cuModuleGetFunction(&function.handle, function.module.get(), kKernelName), "loading a kernel");
  set(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, kernel.shared_bytes);
  // Kernels that divide an SM's memory differently cannot overlap on it.
  if (card_->info().spec.has_clusters())
    set(CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, CU_SHAREDMEM_CARVEOUT_MAX_SHARED);
  return function;
}

// A lot shares one allocation, as the driver rounds each large one up to 2 MiB.
void Loader::upload(const Lots& lots) const {
  const auto room_for = [](const WeightRecipe& recipe) {
    return (device_bytes(recipe) + kBufferAlignment - 1) / kBufferAlignment * kBufferAlignment;
  };
  struct Piece {
    const WeightRecipe* recipe;
    DeviceWeights* weights;
    int64_t number;
  };
  std::vector<Piece> all;
  for (const auto& [key, lot] : lots) {
    if (lot.empty()) continue;
    size_t bytes = 0;
    for (const auto& [recipe, weights] : lot) bytes += room_for(*recipe);
    const Owned<char*> memory = card_->allocate(bytes);
    char* next = memory.get();
    for (const auto& [recipe, weights] : lot) {
      weights->data = Owned<char*>(memory, next);
      next += room_for(*recipe);
      for (int64_t number = 0; number < count_pieces(*recipe); ++number) all.push_back({recipe, weights, number});
    }
  }
  // The longest jobs start first.
  std::ranges::stable_sort(all, std::greater(), [](const Piece& piece) {
    return device_bytes(*piece.recipe) / count_pieces(*piece.recipe);
  });
  std::mutex totals;
  in_parallel(all.size(), [&](size_t i) {
    const auto& [recipe, weights, number] = all[i];
    const PackedWeights packed = pack(*recipe, number);
    card_->copy(weights->data.get() + packed.offset, packed.data.data(), packed.data.bytes());
    const std::lock_guard lock(totals);
    weights->bytes += packed.data.bytes();
    weights->overflowed |= packed.overflowed;
  });
}

}  // namespace glowplug::gpu
