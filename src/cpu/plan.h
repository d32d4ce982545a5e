#pragma once

#include "cpu/kernels/kernel.h"
#include "cpu/sample_groups.h"
#include "provider/memory_plan.h"

namespace glowplug::cpu {

// The tasks of a schedule at known sizes. Its arena holds the temporaries, then the scratch that threads share, and
// then each thread's own.
class Plan {
 public:
  Plan(const ir::Schedule& schedule, std::span<const Kernel> kernels, std::span<const int64_t> symbols, int threads);

  size_t offset_of(size_t temporary) const { return memory_.offsets[temporary]; }
  size_t scratch_offset() const { return memory_.bytes; }
  size_t arena_bytes() const { return memory_.bytes + shared_bytes_ + threads_ * worker_bytes_; }

  // The last of `buffers` is the scratch. If `microseconds` is not empty, each region's time is added to it.
  void run(std::span<std::byte* const> buffers, ThreadPool& pool, std::span<double> microseconds = {}) const;

 private:
  // One region, or a group that runs a sample at a time.
  struct Stage {
    size_t first_region = 0;
    std::vector<std::unique_ptr<Task>> tasks;
    bool alone = false;
    int64_t samples = 0;
    Extents pitches;
    // What only the group uses lies in a thread's scratch, with its tasks' two kinds of scratch after it.
    std::vector<std::pair<int, size_t>> own_buffers;
    int64_t shared_offset = 0;
    int64_t worker_offset = 0;
  };

  void add_region(const ir::Schedule& schedule, const Kernel& kernel, size_t region, std::span<const int64_t> symbols);
  void add_group(const ir::Schedule& schedule, std::span<const Kernel> kernels, const SampleGroup& group,
                 const std::vector<int>& own_buffers);
  static void run_tasks(const Stage& stage, const Context& context, std::span<double> microseconds);
  static void run_sample(const Stage& stage, int64_t sample, std::span<std::byte* const> buffers, std::byte* scratch,
                         std::span<double> microseconds);

  int threads_;
  MemoryPlan memory_;
  std::vector<Stage> stages_;
  int64_t shared_bytes_ = 0;
  int64_t worker_bytes_ = 0;
};

}  // namespace glowplug::cpu
