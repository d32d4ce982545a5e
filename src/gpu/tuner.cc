#include "gpu/tuner.h"

#include <algorithm>

#include "core/log.h"
#include "gpu/execution.h"

namespace glowplug::gpu {
namespace {

// Regions whose kernels differ only in their pointers.
std::vector<std::vector<size_t>> like_regions(const Program& program) {
  std::vector<std::vector<size_t>> groups;
  for (size_t i = 0; i < program.kernels.size(); ++i) {
    const LoadedKernel& own = program.kernels[i];
    const auto group = std::ranges::find_if(groups, [&](const std::vector<size_t>& members) {
      const LoadedKernel& other = program.kernels[members[0]];
      return other.function == own.function && other.kernel.sizes == own.kernel.sizes &&
             other.kernel.blocks == own.kernel.blocks;
    });
    (group == groups.end() ? groups.emplace_back() : *group).push_back(i);
  }
  return groups;
}

}  // namespace

void tune(Program& program, const std::vector<std::vector<LoadedKernel>>& candidates, const Card& card,
          std::span<const int64_t> symbols) {
  constexpr double kWarmUpMicroseconds = 1e5;
  constexpr double kTrialMicroseconds = 8e3;
  Execution execution(card, nullptr);
  execution.time(program, symbols, kWarmUpMicroseconds);
  for (const std::vector<size_t>& group : like_regions(program)) {
    const std::vector<LoadedKernel>& options = candidates[group[0]];
    if (options.size() < 2) continue;
    const auto adopt = [&](size_t option) {
      for (const size_t region : group)
        program.kernels[region] = candidates[region][std::min(option, candidates[region].size() - 1)];
    };
    std::vector<double> times;
    for (size_t option = 0; option < options.size(); ++option) {
      adopt(option);
      times.push_back(execution.time(program, symbols, kTrialMicroseconds));
      log(LogLevel::kInfo, fmt::format("region {} x{}: {}: {:.2f} us in all", group[0], group.size(),
                                       options[option].kernel.tactic, times.back()));
    }
    adopt(std::ranges::min_element(times) - times.begin());
  }
}

}  // namespace glowplug::gpu
