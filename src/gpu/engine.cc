#include "gpu/engine.h"

#include <algorithm>
#include <numeric>

#include "gpu/execution.h"
#include "gpu/roofline.h"

namespace glowplug::gpu {
namespace {

class GpuEngine final : public Engine {
 public:
  GpuEngine(const Card* card, Program program)
      : card_(card), program_(std::make_shared<const Program>(std::move(program))) {
    for (size_t i = 0; i < program_->kernels.size(); ++i) {
      const auto overflowed = [](const auto& weights) { return weights && weights->overflowed; };
      if (std::ranges::any_of(program_->kernels[i].weights, overflowed))
        overflow_ = {program_->schedule->regions[i].origins};
    }
  }

  void run(const Call& call) const override { borrow()->run(call); }

  EngineTiming measure(const Call& call) const override {
    constexpr double kBudgetMicroseconds = 2e5;
    const auto execution = borrow();
    execution->run(call);
    EngineTiming timing{execution->time(*program_, call.symbols, kBudgetMicroseconds)};
    std::vector<double> times = execution->time_kernels(*program_, call.symbols, kBudgetMicroseconds / 10);
    if (!times.empty()) times.back() = std::max(0.0, timing.microseconds - std::reduce(times.begin(), times.end() - 1));
    for (KernelInfo& info : kernels()) {
      const size_t i = timing.kernels.size();
      const ir::Schedule& schedule = *program_->schedule;
      const RegionCost cost = region_cost(schedule, schedule.regions[i], call.symbols);
      const double roofline =
          roofline_microseconds(card_->info(), schedule, schedule.regions[i], program_->kernels[i].kernel, cost);
      timing.kernels.push_back({std::move(info), times[i], cost.flops, cost.bytes, roofline});
    }
    return timing;
  }

  std::vector<KernelInfo> kernels() const override {
    std::vector<KernelInfo> infos;
    for (const ir::Region& region : program_->schedule->regions) {
      infos.push_back({region.summary(), program_->kernels[infos.size()].kernel.tactic, region.origins});
    }
    return infos;
  }

  void trim() const override {
    std::vector<std::unique_ptr<Execution>> doomed;  // freed after the lock is released
    const std::lock_guard lock(mutex_);
    doomed.swap(idle_);
  }

 private:
  struct GiveBack {
    const GpuEngine* engine;
    void operator()(Execution* execution) const {
      const std::lock_guard lock(engine->mutex_);
      engine->idle_.emplace_back(execution);
    }
  };

  std::unique_ptr<Execution, GiveBack> borrow() const {
    if (card_ == nullptr) fail(ErrorKind::kInvalidArgument, "a session made with gpu_build_only cannot run");
    if (overflow_) throw Overflow(*overflow_);
    {
      const std::lock_guard lock(mutex_);
      if (!idle_.empty()) {
        Execution* execution = idle_.back().release();
        idle_.pop_back();
        return {execution, {this}};
      }
    }
    return {new Execution(*card_, program_), {this}};
  }

  const Card* card_;
  std::shared_ptr<const Program> program_;
  std::optional<Overflow> overflow_;  // of a weight
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<Execution>> idle_;
};

}  // namespace

std::unique_ptr<Engine> make_engine(const Card* card, Program program) {
  return std::make_unique<GpuEngine>(card, std::move(program));
}

}  // namespace glowplug::gpu
