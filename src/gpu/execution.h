#pragma once

#include <optional>

#include "gpu/plan.h"
#include "provider/lru_cache.h"
#include "provider/provider.h"

namespace glowplug::gpu {

// What one call at a time needs to run a program: a stream, an arena, a status, and the plans for recent sizes.
class Execution {
 public:
  Execution(const Card& card, std::shared_ptr<const Program> program);
  const std::shared_ptr<const Program>& program() const { return program_; }

  void prepare(std::span<const int64_t> symbols);
  void run(const Call& call);

  // These time graph replays on whatever the arena holds, such as the last call's inputs. `program` is this
  // execution's, or another for the same schedule. All times are microseconds.
  double time(const Program& program, std::span<const int64_t> symbols, double budget_microseconds);
  // From each kernel's start to the next one's, so they add up to the whole although kernels overlap. The last one's
  // includes the cost of timing the whole.
  std::vector<double> time_kernels(const Program& program, std::span<const int64_t> symbols,
                                   double budget_microseconds);

 private:
  Plan& plan_for(std::span<const int64_t> symbols);
  void reserve(size_t bytes);
  Plan make_plan(const Program& program, std::span<const int64_t> symbols, uint64_t* start_times = nullptr);
  double time_replays(Plan& plan, int replays) const;
  void wait() const;
  void raise_failure(std::span<const int64_t> symbols);
  Status& status() const { return *reinterpret_cast<Status*>(status_.get()); }

  const Card& card_;
  std::shared_ptr<const Program> program_;
  Owned<CUstream> stream_;
  Owned<char*> status_;
  Owned<char*> arena_;
  size_t arena_bytes_ = 0;
  PlanCache<std::optional<Plan>> plans_;
};

}  // namespace glowplug::gpu
