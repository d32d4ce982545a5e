#pragma once

#include <optional>
#include <set>

#include "cpu/kernels/kernel.h"
#include "cpu/sample_groups.h"
#include "provider/memory_plan.h"

namespace glowplug::cpu {

// The tasks of a schedule at known sizes. Its arena holds the temporaries, then the scratch that threads share, and
// then each thread's own.
class Plan {
 public:
  Plan(const PlanSource& source, std::span<const int64_t> symbols, int threads);

  size_t offset_of(size_t temporary) const { return memory_.offsets[temporary]; }
  size_t scratch_offset() const { return memory_.bytes; }
  size_t arena_bytes() const { return memory_.bytes + shared_bytes_ + threads_ * worker_bytes_; }

  // The last of `buffers` is the scratch. If `microseconds` is not empty, each region's time is added to it.
  void run(std::span<std::byte* const> buffers, ThreadPool& pool, std::span<double> microseconds = {}) const;

 private:
  // One region, or a group that runs a band at a time.
  struct Step {
    std::unique_ptr<Task> task;
    std::optional<size_t> region;
    bool alone = false;
  };
  // Successive regions, with the scratch that they need.
  struct Steps {
    std::vector<Step> steps;
    std::vector<std::set<int>> buffers;  // that each one needs a place for
    int64_t shared_bytes = 0;
    int64_t worker_bytes = 0;
  };
  // Steps that run once, or else a sample at a time.
  struct Stage {
    std::vector<Step> steps;
    int64_t samples = 0;
    Extents pitches;
    // What only the group uses lies in a thread's scratch, with its tasks' two kinds of scratch after it.
    std::vector<std::pair<int, size_t>> own_buffers;
    int64_t shared_offset = 0;
    int64_t worker_offset = 0;
  };

  static Steps plan_steps(const PlanSource& source, size_t first, size_t end, std::span<const int64_t> symbols,
                          int threads);
  // These two give the buffers that need a place in the arena.
  std::vector<std::set<int>> add_regions(const PlanSource& source, size_t first, size_t end,
                                         std::span<const int64_t> symbols);
  std::set<int> add_group(const PlanSource& source, const SampleGroup& group);
  static void run_steps(const Stage& stage, const Context& context);
  static void run_sample(const Stage& stage, int64_t sample, std::span<std::byte* const> buffers, std::byte* scratch,
                         std::span<double> microseconds);

  int threads_;
  MemoryPlan memory_;
  std::vector<Stage> stages_;
  int64_t shared_bytes_ = 0;
  int64_t worker_bytes_ = 0;
};

}  // namespace glowplug::cpu
