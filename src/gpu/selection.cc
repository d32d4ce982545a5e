#include "gpu/selection.h"

#include <algorithm>
#include <sstream>

#include "core/log.h"
#include "gpu/tuner.h"

namespace glowplug::gpu {
namespace {

// Leaves out the candidates that do not build.
std::vector<std::vector<LoadedKernel>> load_candidates(Candidates candidates, const ir::Schedule& schedule,
                                                       Loader& loader) {
  std::vector<Kernel> kernels;
  for (std::vector<Kernel>& options : candidates) std::ranges::move(options, std::back_inserter(kernels));
  std::vector<LoadedKernel> all = loader.load(std::move(kernels));

  std::vector<std::vector<LoadedKernel>> loaded(candidates.size());
  ir::Origins unbuilt;
  std::string cause;
  auto next = all.begin();
  for (size_t region = 0; region < candidates.size(); ++region) {
    std::string failure;
    for (const auto end = next + std::ssize(candidates[region]); next != end; ++next) {
      if (next->function->failure.empty()) {
        loaded[region].push_back(std::move(*next));
      } else {
        failure = next->function->failure;
      }
    }
    if (loaded[region].empty()) {
      ir::merge_origins(unbuilt, schedule.regions[region].origins);
      cause = failure;
    } else if (!failure.empty()) {
      log(LogLevel::kWarning, "a tactic is left out of the tuning: " + failure);
    }
  }
  if (!cause.empty()) throw BuildFailure(cause, std::move(unbuilt));
  return loaded;
}

std::string name_in_cache(const Kernel& kernel) { return digest(kernel.tactic + "\n" + kernel.source); }

// All that the timings depend on, but for the machine.
std::string tuning_key(const Program& program, const Candidates& candidates, const Loader& loader,
                       std::span<const int64_t> symbols) {
  std::string key = fmt::format("{}overlap {}, serial {}\n", loader.target_key(), program.overlap, program.serial);
  for (const std::vector<Kernel>& options : candidates) {
    std::string region;
    for (const Kernel& kernel : options) {
      region += fmt::format("\n{} {}", name_in_cache(kernel), kernel.blocks.evaluate(symbols));
      for (const Dim& size : kernel.sizes) region += fmt::format(" {}", size.evaluate(symbols));
    }
    key += digest(region) + "\n";
  }
  return key;
}

std::string machine_key(const Loader& loader) {
  const CardInfo& card = loader.card()->info();
  return fmt::format("{}, {} SMs, driver {}, NVRTC {}, ", card.name, card.spec.sm_count, driver().version,
                     loader.nvrtc());
}

// A region that has no name in `choices` keeps its first.
void keep_chosen(Candidates& candidates, const std::string& choices) {
  std::istringstream names(choices);
  for (std::vector<Kernel>& options : candidates) {
    std::string name;
    names >> name;
    const auto chosen = std::ranges::find(options, name, name_in_cache);
    options = {chosen != options.end() ? *chosen : options.front()};
  }
}

}  // namespace

void select_kernels(Program& program, Candidates candidates, Loader& loader, std::span<const int64_t> symbols,
                    bool may_time) {
  const bool has_choice = std::ranges::any_of(candidates, [](const auto& options) { return options.size() > 1; });
  const std::string key = has_choice ? tuning_key(program, candidates, loader, symbols) : "";
  std::optional<std::string> choices = has_choice ? loader.bundle().find(key) : std::nullopt;
  if (has_choice && !choices)
    choices = may_time ? loader.cache().find(DiskCache::kTuning, machine_key(loader) + key) : "";
  if (choices) keep_chosen(candidates, *choices);

  const auto loaded = load_candidates(std::move(candidates), *program.schedule, loader);
  for (const std::vector<LoadedKernel>& options : loaded) program.kernels.push_back(options.front());
  if (has_choice && !choices) {
    tune(program, loaded, *loader.card(), symbols);
    choices.emplace();
    for (const LoadedKernel& chosen : program.kernels) *choices += name_in_cache(chosen.kernel) + "\n";
    loader.cache().store(DiskCache::kTuning, machine_key(loader) + key, *choices);
    loader.cache().shrink();
  }
  if (has_choice) loader.bundle().record(key, *choices);
  for (const LoadedKernel& chosen : program.kernels) loader.record(chosen);
}

}  // namespace glowplug::gpu
