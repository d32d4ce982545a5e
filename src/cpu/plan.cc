#include "cpu/plan.h"

#include <algorithm>

#include "cpu/bands/band_task.h"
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

// For steps that each keep their buffers alive.
MemoryPlan plan_memory_of(const ir::Schedule& schedule, std::span<const std::set<int>> steps,
                          std::span<const int64_t> symbols) {
  ir::Schedule outline{.buffers = schedule.buffers};
  for (const std::set<int>& buffers : steps) {
    ir::Region& region = outline.regions.emplace_back();
    for (const int buffer : buffers) region.operands.push_back({{buffer}});
  }
  return plan_memory(outline, symbols);
}

}  // namespace

Plan::Plan(const PlanSource& source, std::span<const int64_t> symbols, int threads) : threads_(threads) {
  const ir::Schedule& schedule = source.schedule;
  std::vector<std::set<int>> buffers;
  size_t first = 0;
  for (const SampleGroup& group : find_sample_groups(schedule, symbols, threads)) {
    buffers.append_range(add_regions(source, first, group.first_region, symbols));
    buffers.push_back(add_group(source, group));
    first = group.end_region;
  }
  buffers.append_range(add_regions(source, first, source.kernels.size(), symbols));
  memory_ = plan_memory_of(schedule, buffers, symbols);
}

Plan::Steps Plan::plan_steps(const PlanSource& source, size_t first, size_t end, std::span<const int64_t> symbols,
                             int threads) {
  const ir::Schedule& schedule = source.schedule;
  const std::vector<BandGroup> groups = find_band_groups(source, first, end, symbols, threads);
  Steps all;
  for (auto group = groups.begin(); first < end;) {
    const bool is_banded = group != groups.end() && group->first_region == first;
    const size_t count = is_banded ? group->members.size() : 1;
    const bool alone = must_run_alone(schedule.regions[first]);
    Planner planner(symbols, alone ? 1 : threads, static_cast<int>(schedule.buffers.size()));
    std::set<int>& buffers = all.buffers.emplace_back(buffers_of(std::span(schedule.regions).subspan(first, count)));
    if (is_banded) {
      for (const int buffer : group->own_buffers) buffers.erase(buffer);
      all.steps.push_back({plan_bands(source, *group++, planner)});
    } else {
      all.steps.push_back({source.kernels[first].plan(planner), first, alone});
    }
    all.shared_bytes = std::max(all.shared_bytes, planner.shared_bytes());
    all.worker_bytes = std::max(all.worker_bytes, planner.worker_bytes());
    first += count;
  }
  return all;
}

std::vector<std::set<int>> Plan::add_regions(const PlanSource& source, size_t first, size_t end,
                                             std::span<const int64_t> symbols) {
  Steps planned = plan_steps(source, first, end, symbols, threads_);
  stages_.push_back({std::move(planned.steps)});
  shared_bytes_ = std::max(shared_bytes_, planned.shared_bytes);
  worker_bytes_ = std::max(worker_bytes_, planned.worker_bytes);
  return std::move(planned.buffers);
}

std::set<int> Plan::add_group(const PlanSource& source, const SampleGroup& group) {
  const ir::Schedule& schedule = source.schedule;
  Steps planned = plan_steps(source, group.first_region, group.end_region, group.symbols, 1);
  Stage& stage = stages_.emplace_back(Stage{std::move(planned.steps), group.samples, group.pitches});
  const std::vector<int> own = own_buffers_of(schedule, group);
  const auto is_own = [&](int buffer) { return std::ranges::binary_search(own, buffer); };
  for (std::set<int>& buffers : planned.buffers) std::erase_if(buffers, std::not_fn(is_own));
  const MemoryPlan memory = plan_memory_of(schedule, planned.buffers, group.symbols);
  const int64_t table_bytes = round_up((std::ssize(schedule.buffers) + 1) * sizeof(std::byte*), kCacheLine);
  for (const int buffer : own) stage.own_buffers.emplace_back(buffer, table_bytes + memory.offsets[buffer]);
  stage.shared_offset = table_bytes + static_cast<int64_t>(memory.bytes);
  stage.worker_offset = stage.shared_offset + planned.shared_bytes;
  worker_bytes_ = std::max(worker_bytes_, stage.worker_offset + planned.worker_bytes);

  std::set<int> others = buffers_of(regions_of(schedule, group));
  std::erase_if(others, is_own);
  return others;
}

void Plan::run(std::span<std::byte* const> buffers, ThreadPool& pool, std::span<double> microseconds) const {
  std::byte* scratch = buffers.back() + shared_bytes_;
  for (const Stage& stage : stages_) {
    if (stage.samples == 0) {
      run_steps(stage, {buffers.data(), scratch, worker_bytes_, &pool, microseconds});
      continue;
    }
    pool.for_each(stage.samples, [&](int64_t sample, int thread) {
      run_sample(stage, sample, buffers, scratch + thread * worker_bytes_,
                 thread == 0 ? microseconds : std::span<double>());
    });
  }
}

void Plan::run_steps(const Stage& stage, const Context& context) {
  for (const auto& [task, region, alone] : stage.steps) {
    region ? run_timed(*task, context.shared_if(!alone), context.microseconds, *region) : task->run(context);
  }
}

void Plan::run_sample(const Stage& stage, int64_t sample, std::span<std::byte* const> buffers, std::byte* scratch,
                      std::span<double> microseconds) {
  const std::span table(reinterpret_cast<std::byte**>(scratch), buffers.size());
  for (size_t id = 0; id < stage.pitches.size(); ++id) table[id] = buffers[id] + sample * stage.pitches[id];
  for (const auto& [id, offset] : stage.own_buffers) table[id] = scratch + offset;
  table.back() = scratch + stage.shared_offset;
  run_steps(stage, {table.data(), scratch + stage.worker_offset, 0, nullptr, microseconds});
}

}  // namespace glowplug::cpu
