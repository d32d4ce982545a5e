#include "gpu/tuner.h"

#include <algorithm>
#include <numeric>

#include "core/log.h"
#include "gpu/execution.h"

namespace glowplug::gpu {
namespace {

// A kernel overlaps its neighbours, so a tactic is judged by their times too.
std::vector<char> neighbourhood(const LikeRegions& group, size_t regions) {
  std::vector<char> near(regions);
  for (const size_t region : group) {
    for (size_t i = std::max<size_t>(region, 1) - 1; i < std::min(region + 2, regions); ++i) near[i] = 1;
  }
  return near;
}

// Takes groups that can be tried in the same runs, as their neighbourhoods are apart.
std::vector<LikeRegions> take_batch(std::vector<LikeRegions>& groups, size_t regions) {
  std::vector<LikeRegions> batch;
  std::vector<char> taken(regions);
  std::erase_if(groups, [&](const LikeRegions& group) {
    const std::vector<char> near = neighbourhood(group, regions);
    if (std::inner_product(near.begin(), near.end(), taken.begin(), 0) > 0) return false;
    std::ranges::transform(near, taken, taken.begin(), std::logical_or());
    batch.push_back(group);
    return true;
  });
  return batch;
}

}  // namespace

std::vector<LikeRegions> like_regions(const Program& program) {
  std::vector<LikeRegions> groups;
  for (size_t i = 0; i < program.kernels.size(); ++i) {
    const LoadedKernel& own = program.kernels[i];
    const auto group = std::ranges::find_if(groups, [&](const LikeRegions& members) {
      const LoadedKernel& other = program.kernels[members[0]];
      return other.function == own.function && other.kernel.sizes == own.kernel.sizes &&
             other.kernel.blocks == own.kernel.blocks;
    });
    (group == groups.end() ? groups.emplace_back() : *group).push_back(i);
  }
  return groups;
}

std::vector<size_t> fastest_candidates(const Program& program, std::vector<LikeRegions> groups,
                                       const std::vector<std::vector<LoadedKernel>>& candidates, const Card& card,
                                       std::span<const int64_t> symbols, const std::stop_token& stop) {
  constexpr double kWholeMicroseconds = 3e4;
  constexpr double kTrialMicroseconds = 3e3;
  const size_t regions = program.kernels.size();
  Program trial = program;
  std::vector<size_t> ranks(regions);
  const auto options_of = [&](const LikeRegions& group) { return candidates[group[0]].size(); };
  const auto adopt = [&](const LikeRegions& group, size_t option) {
    for (const size_t region : group) {
      const bool is_built = option < candidates[region].size() && candidates[region][option].function->failure.empty();
      ranks[region] = is_built ? option : 0;
      trial.kernels[region] = candidates[region][ranks[region]];
    }
  };

  Execution execution(card, nullptr);
  execution.time(program, symbols, kWholeMicroseconds);  // brings the clocks up
  std::erase_if(groups, [&](const LikeRegions& group) { return options_of(group) < 2; });
  while (!groups.empty()) {
    const std::vector<LikeRegions> batch = take_batch(groups, regions);
    std::vector<std::vector<double>> trials;  // by option and region
    for (size_t option = 0; option < options_of(std::ranges::max(batch, {}, options_of)); ++option) {
      if (stop.stop_requested()) return ranks;
      for (const LikeRegions& group : batch) adopt(group, option);
      trials.push_back(execution.time_kernels(trial, symbols, kTrialMicroseconds));
    }
    for (const LikeRegions& group : batch) {
      const std::vector<char> near = neighbourhood(group, regions);
      std::vector<double> times;
      for (size_t option = 0; option < options_of(group); ++option) {
        times.push_back(std::inner_product(near.begin(), near.end(), trials[option].begin(), 0.0) /
                        static_cast<double>(group.size()));
        log(LogLevel::kInfo, fmt::format("region {} and {} like it: {}: {:.2f} us, {:.2f} with its neighbours",
                                         group[0], group.size() - 1, candidates[group[0]][option].kernel.tactic,
                                         trials[option][group.back()], times.back()));
      }
      adopt(group, std::ranges::min_element(times) - times.begin());
    }
  }
  // Other work on the card may have misled the trials.
  const double before = execution.time(program, symbols, kWholeMicroseconds);
  const double after = execution.time(trial, symbols, kWholeMicroseconds);
  log(LogLevel::kInfo, fmt::format("tuning goes from {:.1f} us to {:.1f}", before, after));
  return after < before ? ranks : std::vector<size_t>(regions);
}

}  // namespace glowplug::gpu
