#include "cpu/plan.h"

#include <algorithm>
#include <chrono>
#include <set>

#include "cpu/loops/elements.h"

namespace glowplug::cpu {
namespace {

// Threads would race where two indices may write one byte.
bool must_run_alone(const ir::Region& region) {
  return std::ranges::any_of(region.steps, [](const ir::Step& step) {
    return step.kind == ir::Step::Kind::kStore && (!step.lookups.empty() || is_sub_byte(step.dtype));
  });
}

std::set<int> buffers_of(std::span<const ir::Region> regions) {
  std::set<int> buffers;
  for (const ir::Region& region : regions) {
    for (const std::vector<int>& some : {region.buffers_read(), region.buffers_written()}) {
      buffers.insert(some.begin(), some.end());
    }
  }
  return buffers;
}

std::span<const ir::Region> regions_of(const ir::Schedule& schedule, const SampleGroup& group) {
  return std::span(schedule.regions).subspan(group.first_region, group.end_region - group.first_region);
}

// The temporaries that no other region touches.
std::vector<int> own_buffers_of(const ir::Schedule& schedule, const SampleGroup& group) {
  const std::set<int> before = buffers_of(std::span(schedule.regions).first(group.first_region));
  const std::set<int> after = buffers_of(std::span(schedule.regions).subspan(group.end_region));
  std::vector<int> own;
  std::ranges::copy_if(buffers_of(regions_of(schedule, group)), std::back_inserter(own), [&](int buffer) {
    return schedule.buffers[buffer].role == ir::Buffer::Role::kTemporary && !before.contains(buffer) &&
           !after.contains(buffer);
  });
  return own;
}

// For plan_memory, a region that keeps the buffers alive.
ir::Region user_of(const std::set<int>& buffers) {
  ir::Region region;
  for (const int buffer : buffers) region.operands.push_back({{buffer}});
  return region;
}

}  // namespace

Plan::Plan(const ir::Schedule& schedule, std::span<const Kernel> kernels, std::span<const int64_t> symbols, int threads)
    : threads_(threads) {
  const std::vector<SampleGroup> groups = find_sample_groups(schedule, symbols, threads);
  ir::Schedule outline{.buffers = groups.empty() ? std::vector<ir::Buffer>() : schedule.buffers};
  auto group = groups.begin();
  for (size_t region = 0; region < kernels.size();) {
    if (group == groups.end() || group->first_region != region) {
      add_region(schedule, kernels[region], region, symbols);
      if (!groups.empty()) outline.regions.push_back(user_of(buffers_of({&schedule.regions[region], 1})));
      ++region;
      continue;
    }
    const std::vector<int> own = own_buffers_of(schedule, *group);
    add_group(schedule, kernels, *group, own);
    std::set<int> others = buffers_of(regions_of(schedule, *group));
    for (const int buffer : own) others.erase(buffer);
    outline.regions.push_back(user_of(others));
    region = group++->end_region;
  }
  memory_ = plan_memory(groups.empty() ? schedule : outline, symbols);
}

void Plan::add_region(const ir::Schedule& schedule, const Kernel& kernel, size_t region,
                      std::span<const int64_t> symbols) {
  Stage& stage = stages_.emplace_back(Stage{.first_region = region, .alone = must_run_alone(schedule.regions[region])});
  Planner planner(symbols, stage.alone ? 1 : threads_, static_cast<int>(schedule.buffers.size()));
  stage.tasks.push_back(kernel.plan(planner));
  shared_bytes_ = std::max(shared_bytes_, planner.shared_bytes());
  worker_bytes_ = std::max(worker_bytes_, planner.worker_bytes());
}

void Plan::add_group(const ir::Schedule& schedule, std::span<const Kernel> kernels, const SampleGroup& group,
                     const std::vector<int>& own_buffers) {
  Stage& stage = stages_.emplace_back(
      Stage{.first_region = group.first_region, .samples = group.samples, .pitches = group.pitches});
  ir::Schedule outline{.buffers = schedule.buffers};
  int64_t shared_bytes = 0;
  int64_t worker_bytes = 0;
  for (size_t region = group.first_region; region < group.end_region; ++region) {
    Planner planner(group.symbols, 1, static_cast<int>(schedule.buffers.size()));
    stage.tasks.push_back(kernels[region].plan(planner));
    shared_bytes = std::max(shared_bytes, planner.shared_bytes());
    worker_bytes = std::max(worker_bytes, planner.worker_bytes());
    std::set<int> touched = buffers_of({&schedule.regions[region], 1});
    std::erase_if(touched, [&](int buffer) { return !std::ranges::binary_search(own_buffers, buffer); });
    outline.regions.push_back(user_of(touched));
  }
  const MemoryPlan memory = plan_memory(outline, group.symbols);
  const int64_t table_bytes = round_up((std::ssize(schedule.buffers) + 1) * sizeof(std::byte*), kCacheLine);
  for (const int buffer : own_buffers) stage.own_buffers.emplace_back(buffer, table_bytes + memory.offsets[buffer]);
  stage.shared_offset = table_bytes + static_cast<int64_t>(memory.bytes);
  stage.worker_offset = stage.shared_offset + shared_bytes;
  worker_bytes_ = std::max(worker_bytes_, stage.worker_offset + worker_bytes);
}

void Plan::run(std::span<std::byte* const> buffers, ThreadPool& pool, std::span<double> microseconds) const {
  std::byte* scratch = buffers.back() + shared_bytes_;
  for (const Stage& stage : stages_) {
    if (stage.samples == 0) {
      run_tasks(stage, {buffers.data(), scratch, worker_bytes_, stage.alone ? nullptr : &pool}, microseconds);
      continue;
    }
    pool.for_each(stage.samples, [&](int64_t sample, int thread) {
      run_sample(stage, sample, buffers, scratch + thread * worker_bytes_,
                 thread == 0 ? microseconds : std::span<double>());
    });
  }
}

void Plan::run_tasks(const Stage& stage, const Context& context, std::span<double> microseconds) {
  using Clock = std::chrono::steady_clock;
  for (size_t index = 0; index < stage.tasks.size(); ++index) {
    const Clock::time_point start = microseconds.empty() ? Clock::time_point() : Clock::now();
    stage.tasks[index]->run(context);
    if (microseconds.empty()) continue;
    microseconds[stage.first_region + index] += std::chrono::duration<double, std::micro>(Clock::now() - start).count();
  }
}

void Plan::run_sample(const Stage& stage, int64_t sample, std::span<std::byte* const> buffers, std::byte* scratch,
                      std::span<double> microseconds) {
  const std::span table(reinterpret_cast<std::byte**>(scratch), buffers.size());
  for (size_t id = 0; id < stage.pitches.size(); ++id) table[id] = buffers[id] + sample * stage.pitches[id];
  for (const auto& [id, offset] : stage.own_buffers) table[id] = scratch + offset;
  table.back() = scratch + stage.shared_offset;
  run_tasks(stage, {table.data(), scratch + stage.worker_offset, 0, nullptr}, microseconds);
}

}  // namespace glowplug::cpu
