#include "gpu/engine.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "gpu/execution.h"
#include "gpu/roofline.h"

namespace glowplug::gpu {
namespace {

std::vector<KernelInfo> describe(const Program& program) {
  std::vector<KernelInfo> infos;
  for (const ir::Region& region : program.schedule->regions) {
    infos.push_back({region.summary(), program.kernels[infos.size()].kernel.tactic, region.origins});
  }
  return infos;
}

class GpuEngine final : public Engine {
 public:
  GpuEngine(const Card* card, Program program, std::optional<Selection> selection)
      : card_(card), program_(std::make_shared<const Program>(std::move(program))), selection_(std::move(selection)) {
    for (size_t i = 0; i < program_->kernels.size(); ++i) {
      const auto overflowed = [](const auto& weights) { return weights && weights->overflowed; };
      if (std::ranges::any_of(program_->kernels[i].weights, overflowed))
        overflow_ = {program_->schedule->regions[i].origins};
    }
  }

  void run(const Call& call) const override { borrow()->run(call); }

  void prepare(std::span<const int64_t> symbols) const override {
    if (!overflow_) borrow()->prepare(symbols);
  }

  EngineTiming measure(const Call& call) const override {
    constexpr double kBudgetMicroseconds = 2e5;
    const auto execution = borrow();
    const Program& program = *execution->program();
    execution->run(call);
    EngineTiming timing{execution->time(program, call.symbols, kBudgetMicroseconds)};
    std::vector<double> times = execution->time_kernels(program, call.symbols, kBudgetMicroseconds / 10);
    if (!times.empty()) times.back() = std::max(0.0, timing.microseconds - std::reduce(times.begin(), times.end() - 1));
    for (KernelInfo& info : describe(program)) {
      const size_t i = timing.kernels.size();
      const ir::Schedule& schedule = *program.schedule;
      const RegionCost cost = region_cost(schedule, schedule.regions[i], call.symbols);
      const double roofline =
          roofline_microseconds(card_->info(), schedule, schedule.regions[i], program.kernels[i].kernel, cost);
      timing.kernels.push_back({std::move(info), times[i], cost.flops, cost.bytes, roofline});
    }
    return timing;
  }

  std::vector<KernelInfo> kernels() const override { return describe(*program()); }

  void tune(const std::stop_token& stop) const override {
    const std::lock_guard tuning(tuning_);
    std::optional<Selection> selection = std::exchange(selection_, std::nullopt);
    if (!selection || overflow_) return;
    Program tuned = *program();
    selection->tune(tuned, stop);
    if (!selection->is_tuned()) return;
    std::shared_ptr<const Program> replaced = std::make_shared<const Program>(std::move(tuned));
    std::vector<std::unique_ptr<Execution>> doomed;  // both are freed after the lock is released
    const std::lock_guard lock(mutex_);
    program_.swap(replaced);
    idle_.swap(doomed);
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
      std::unique_ptr<Execution> owned(execution);
      const std::lock_guard lock(engine->mutex_);
      if (owned->program() == engine->program_) engine->idle_.push_back(std::move(owned));
    }
  };

  std::shared_ptr<const Program> program() const {
    const std::lock_guard lock(mutex_);
    return program_;
  }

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
    return {new Execution(*card_, program()), {this}};
  }

  const Card* card_;
  std::optional<Overflow> overflow_;  // of a weight
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const Program> program_;
  mutable std::vector<std::unique_ptr<Execution>> idle_;
  mutable std::mutex tuning_;
  mutable std::optional<Selection> selection_;
};

}  // namespace

std::unique_ptr<Engine> make_engine(const Card* card, Program program, std::optional<Selection> selection) {
  return std::make_unique<GpuEngine>(card, std::move(program), std::move(selection));
}

}  // namespace glowplug::gpu
