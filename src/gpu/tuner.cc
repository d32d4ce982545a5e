#include "gpu/tuner.h"

#include <algorithm>
#include <numeric>

#include "core/log.h"
#include "gpu/execution.h"

namespace glowplug::gpu {
namespace {

// Regions whose kernels differ only in their pointers.
using Group = std::vector<size_t>;

std::vector<Group> like_regions(const Program& program) {
  std::vector<Group> groups;
  for (size_t i = 0; i < program.kernels.size(); ++i) {
    const LoadedKernel& own = program.kernels[i];
    const auto group = std::ranges::find_if(groups, [&](const Group& members) {
      const LoadedKernel& other = program.kernels[members[0]];
      return other.function == own.function && other.kernel.sizes == own.kernel.sizes &&
             other.kernel.blocks == own.kernel.blocks;
    });
    (group == groups.end() ? groups.emplace_back() : *group).push_back(i);
  }
  return groups;
}

// A kernel overlaps its neighbours, so a tactic is judged by their times too.
std::vector<char> neighbourhood(const Group& group, size_t regions) {
  std::vector<char> near(regions);
  for (const size_t region : group) {
    for (size_t i = std::max<size_t>(region, 1) - 1; i < std::min(region + 2, regions); ++i) near[i] = 1;
  }
  return near;
}

// Takes groups that can be tried in the same runs, as their neighbourhoods are apart.
std::vector<Group> take_batch(std::vector<Group>& groups, size_t regions) {
  std::vector<Group> batch;
  std::vector<char> taken(regions);
  std::erase_if(groups, [&](const Group& group) {
    const std::vector<char> near = neighbourhood(group, regions);
    if (std::inner_product(near.begin(), near.end(), taken.begin(), 0) > 0) return false;
    std::ranges::transform(near, taken, taken.begin(), std::logical_or());
    batch.push_back(group);
    return true;
  });
  return batch;
}

}  // namespace

void tune(Program& program, const std::vector<std::vector<LoadedKernel>>& candidates, const Card& card,
          std::span<const int64_t> symbols) {
  constexpr double kWarmUpMicroseconds = 5e4;
  constexpr double kTrialMicroseconds = 3e3;
  const size_t regions = program.kernels.size();
  const auto options_of = [&](const Group& group) { return candidates[group[0]].size(); };
  const auto adopt = [&](const Group& group, size_t option) {
    for (const size_t region : group) program.kernels[region] = candidates[region][option % candidates[region].size()];
  };

  Execution execution(card, nullptr);
  execution.time(program, symbols, kWarmUpMicroseconds);
  std::vector<Group> groups = like_regions(program);
  std::erase_if(groups, [&](const Group& group) { return options_of(group) < 2; });
  while (!groups.empty()) {
    const std::vector<Group> batch = take_batch(groups, regions);
    std::vector<std::vector<double>> trials;  // by option and region
    for (size_t option = 0; option < options_of(std::ranges::max(batch, {}, options_of)); ++option) {
      for (const Group& group : batch) adopt(group, option);
      trials.push_back(execution.time_kernels(program, symbols, kTrialMicroseconds));
    }
    for (const Group& group : batch) {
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
}

}  // namespace glowplug::gpu
