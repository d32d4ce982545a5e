#include "gpu/selection.h"

#include <algorithm>
#include <iterator>
#include <sstream>

#include "core/log.h"
#include "gpu/tuner.h"

namespace glowplug::gpu {
namespace {

std::string name_in_cache(const Kernel& kernel) { return digest(kernel.tactic + "\n" + kernel.source); }

void check_built(const Program& program) {
  ir::Origins unbuilt;
  std::string cause;
  for (size_t i = 0; i < program.kernels.size(); ++i) {
    if (program.kernels[i].function->failure.empty()) continue;
    ir::merge_origins(unbuilt, program.schedule->regions[i].origins);
    cause = program.kernels[i].function->failure;
  }
  if (!cause.empty()) throw BuildFailure(cause, std::move(unbuilt));
}

// A model with few distinct kernels can afford many candidates for each.
int candidates_for_each(size_t distinct) {
  constexpr int kInAll = 400;
  return std::clamp(kInAll / static_cast<int>(std::max<size_t>(distinct, 1)), 8, 32);
}

}  // namespace

void Selection::choose(Program& program, bool asks_cache) {
  std::vector<Kernel> kernels;
  key_ = fmt::format("{}overlap {}, serial {}\n", loader_.target_key(), program.overlap, program.serial);
  for (size_t region = 0; region < program.schedule->regions.size(); ++region) {
    const Kernel& kernel = kernels.emplace_back(std::move(write_(region, 1).front()));
    key_ += fmt::format("{} {} {}\n", name_in_cache(kernel), kernel.blocks.evaluate(symbols_),
                        to_string(evaluate(kernel.sizes, symbols_)));
  }
  std::optional<std::string> remembered = loader_.bundle().find(key_);
  if (!remembered && asks_cache) remembered = loader_.cache().find(DiskCache::kTuning, key_in_cache());
  choices_ = remembered.value_or("");

  std::istringstream lines(choices_);
  int rank = 0;
  std::string name;
  for (size_t region = 0; region < kernels.size() && lines >> rank >> name; ++region) {
    if (rank <= 0) continue;
    Kernel chosen = std::move(write_(region, rank + 1).back());
    if (name_in_cache(chosen) == name) kernels[region] = std::move(chosen);
  }
  program.kernels = loader_.load(std::move(kernels));
  check_built(program);
}

void Selection::tune(Program& program, const std::stop_token& stop) {
  const std::vector<LikeRegions> groups = like_regions(program);
  const int most = candidates_for_each(groups.size());
  std::vector<Kernel> kernels;
  std::vector<size_t> regions;
  for (size_t region = 0; region < program.kernels.size(); ++region) {
    std::ranges::move(write_(region, most), std::back_inserter(kernels));
    regions.resize(kernels.size(), region);
  }
  if (kernels.size() == program.kernels.size()) return;
  const auto functions = loader_.build_ahead(kernels, stop);
  if (stop.stop_requested()) return;

  std::vector<std::vector<LoadedKernel>> candidates(program.kernels.size());
  auto region = regions.begin();
  for (LoadedKernel& loaded : loader_.load(std::move(kernels))) {
    const std::string& failure = loaded.function->failure;
    if (!failure.empty()) log(LogLevel::kWarning, "a tactic is left out of the tuning: " + failure);
    candidates[*region++].push_back(std::move(loaded));
  }
  const std::vector<size_t> ranks = fastest_candidates(program, groups, candidates, *loader_.card(), symbols_, stop);
  if (stop.stop_requested()) return;

  choices_.clear();
  for (size_t i = 0; i < ranks.size(); ++i) {
    program.kernels[i] = candidates[i][ranks[i]];
    choices_ += fmt::format("{} {}\n", ranks[i], name_in_cache(program.kernels[i].kernel));
  }
  loader_.cache().store(DiskCache::kTuning, key_in_cache(), choices_);
  loader_.cache().shrink();
}

void Selection::record(const Program& program) const {
  if (is_tuned()) loader_.bundle().record(key_, choices_);
  for (const LoadedKernel& chosen : program.kernels) loader_.record(chosen);
}

std::string Selection::key_in_cache() const {
  const CardInfo& card = loader_.card()->info();
  return fmt::format("{}, {} SMs, driver {}, NVRTC {}, {}", card.name, card.spec.sm_count, driver().version,
                     loader_.nvrtc(), key_);
}

}  // namespace glowplug::gpu
