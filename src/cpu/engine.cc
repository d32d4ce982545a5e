#include "cpu/engine.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "cpu/kernels/kernel.h"
#include "cpu/loops/elements.h"
#include "provider/lru_cache.h"
#include "provider/memory_plan.h"
#include "provider/region_cost.h"

namespace glowplug::cpu {
namespace {

using Role = ir::Buffer::Role;
using Clock = std::chrono::steady_clock;

constexpr size_t kCachedPlans = 32;

Kernel compile_region(const KernelSource& source) {
  const ir::Value anchor = source.region.anchor;
  if (anchor == nullptr || anchor->is<ir::Scatter>()) return compile_map(source);
  if (anchor->is<ir::Scan>()) return compile_scan(source);
  if (anchor->is<ir::Sort>()) return compile_sort(source);
  if (anchor->stands_alone()) return compile_lone(source);
  if (anchor->is<ir::Product>()) return compile_product(source);
  if (anchor->is<ir::Convolution>()) return compile_convolution(source);
  if (anchor->is<ir::Window>()) return compile_window(source);
  if (anchor->is<ir::Attention>()) return compile_attention(source);
  const auto* reduce = anchor->as<ir::Reduce>();
  const bool folds =
      reduce != nullptr && reduce->reduction != ir::Reduction::kArgMin && reduce->reduction != ir::Reduction::kArgMax;
  return folds ? compile_reduction(source) : compile_rows(source);
}

// Threads would race where two indices may write one byte.
bool must_run_alone(const ir::Region& region) {
  return std::ranges::any_of(region.steps, [](const ir::Step& step) {
    return step.kind == ir::Step::Kind::kStore && (!step.lookups.empty() || is_sub_byte(step.dtype));
  });
}

double median(std::vector<double> samples) {
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

double microseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

// The arena holds the temporaries, then the shared scratch, then each thread's scratch.
struct Plan {
  struct Stage {
    std::unique_ptr<Task> task;
    bool alone;
  };
  MemoryPlan memory;
  std::vector<Stage> stages;
  int64_t shared_bytes = 0;
  int64_t worker_bytes = 0;
};

class CpuEngine final : public Engine {
 public:
  CpuEngine(ir::Schedule schedule, std::span<const int64_t> example_symbols, Resources& resources)
      : schedule_(std::move(schedule)), resources_(resources), kernels_(schedule_.regions.size()) {
    resources.pool.for_each(std::ssize(kernels_), [&](int64_t index, int) {
      kernels_[index] = compile_region({schedule_, schedule_.regions[index], example_symbols, resources.weights});
    });
    load_constants();
  }

  void run(const Call& call) const override {
    execute(call, [](size_t) {});
  }

  EngineTiming measure(const Call& call) const override {
    constexpr int kLeastRuns = 3;
    constexpr int kMostRuns = 101;
    constexpr double kBudgetMicroseconds = 1e6;
    run(call);
    std::vector<double> totals;
    std::vector<std::vector<double>> samples(kernels_.size());
    const auto began = Clock::now();
    while (totals.size() < kLeastRuns ||
           (totals.size() < kMostRuns && microseconds_since(began) < kBudgetMicroseconds)) {
      const auto start = Clock::now();
      double previous = 0;
      execute(call, [&](size_t region) {
        const double now = microseconds_since(start);
        samples[region].push_back(now - std::exchange(previous, now));
      });
      totals.push_back(microseconds_since(start));
    }

    EngineTiming timing{.microseconds = median(totals)};
    for (KernelInfo& info : kernels()) {
      const size_t region = timing.kernels.size();
      const RegionCost cost = region_cost(schedule_, schedule_.regions[region], call.symbols);
      timing.kernels.push_back({std::move(info), median(samples[region]), cost.flops, cost.bytes});
    }
    return timing;
  }

  std::vector<KernelInfo> kernels() const override {
    std::vector<KernelInfo> infos;
    for (const ir::Region& region : schedule_.regions) {
      infos.push_back({region.summary(), kernels_[infos.size()].tactic, region.origins});
    }
    return infos;
  }

 private:
  // A table that is only looked up may stay unaligned in the mapped file, since lookups copy bytes.
  void load_constants() {
    enum Need : uint8_t { kNone, kAnywhere, kAligned };
    std::vector<Need> needs(schedule_.buffers.size(), kNone);
    for (size_t index = 0; index < kernels_.size(); ++index) {
      const ir::Region& region = schedule_.regions[index];
      for (size_t operand = 0; operand < region.operands.size(); ++operand) {
        if (operand != 1 || !kernels_[index].packs_second_operand)
          needs[region.operands[operand].access.buffer] = kAligned;
      }
      for (const ir::Step& step : region.steps) {
        if (step.kind != ir::Step::Kind::kLoad) continue;
        needs[step.access.buffer] = std::max(needs[step.access.buffer], step.lookups.empty() ? kAligned : kAnywhere);
      }
    }
    constants_.resize(needs.size() + 1);
    for (size_t id = 0; id < needs.size(); ++id) {
      const ir::Buffer& buffer = schedule_.buffers[id];
      if (buffer.role != Role::kConstant || needs[id] == kNone) continue;
      constants_[id] = const_cast<std::byte*>(resources_.weights.plain(buffer.constant, needs[id] == kAligned));
    }
  }

  Plan make_plan(std::span<const int64_t> symbols) const {
    Plan plan{.memory = plan_memory(schedule_, symbols)};
    for (size_t index = 0; index < kernels_.size(); ++index) {
      const bool alone = must_run_alone(schedule_.regions[index]);
      Planner planner(symbols, alone ? 1 : resources_.pool.threads(), static_cast<int>(schedule_.buffers.size()));
      plan.stages.push_back({kernels_[index].plan(planner), alone});
      plan.shared_bytes = std::max(plan.shared_bytes, planner.shared_bytes());
      plan.worker_bytes = std::max(plan.worker_bytes, planner.worker_bytes());
    }
    return plan;
  }

  void bind_buffers(const Call& call, const Plan& plan, Workspace& workspace) const {
    workspace.buffers = constants_;
    for (size_t id = 0; id < schedule_.buffers.size(); ++id) {
      const ir::Buffer& buffer = schedule_.buffers[id];
      const auto bind = [&](const Tensor& tensor) { workspace.buffers[id] = static_cast<std::byte*>(tensor.data()); };
      if (buffer.role == Role::kInput) {
        bind(call.inputs[buffer.port]);
      } else if (buffer.role == Role::kOutput) {
        const Tensor& output = call.outputs[buffer.port];
        bind(output);
        // No store reaches the spare bits of the last byte.
        if (is_sub_byte(buffer.dtype) && output.bytes() > 0) workspace.buffers[id][output.bytes() - 1] = std::byte{0};
      } else if (buffer.role == Role::kTemporary && buffer.dtype == DType::kString) {
        bind(workspace.strings.emplace_back(buffer.dtype, Extents{buffer.size.evaluate(call.symbols)}));
      } else if (buffer.role == Role::kTemporary) {
        workspace.buffers[id] = workspace.arena.data() + plan.memory.offsets[id];
      }
    }
    workspace.buffers.back() = workspace.arena.data() + plan.memory.bytes;
  }

  template <class Observer>
  void execute(const Call& call, const Observer& after_region) const {
    const auto plan = plans_.get_or_create(call.symbols, [&] { return make_plan(call.symbols); });
    ThreadPool& pool = resources_.pool;
    const auto workspace =
        resources_.workspaces.lease(plan->memory.bytes + plan->shared_bytes + pool.threads() * plan->worker_bytes);
    bind_buffers(call, *plan, *workspace);
    std::byte* scratch = workspace->buffers.back() + plan->shared_bytes;
    for (size_t index = 0; index < plan->stages.size(); ++index) {
      const Plan::Stage& stage = plan->stages[index];
      stage.task->run({workspace->buffers.data(), scratch, plan->worker_bytes, stage.alone ? nullptr : &pool});
      after_region(index);
    }
  }

  ir::Schedule schedule_;
  Resources& resources_;
  std::vector<Kernel> kernels_;
  std::vector<std::byte*> constants_;  // by buffer, with a place for the shared scratch
  mutable PlanCache<const Plan> plans_{kCachedPlans};
};

}  // namespace

std::unique_ptr<Engine> make_engine(ir::Schedule schedule, std::span<const int64_t> example_symbols,
                                    Resources& resources) {
  return std::make_unique<CpuEngine>(std::move(schedule), example_symbols, resources);
}

}  // namespace glowplug::cpu
