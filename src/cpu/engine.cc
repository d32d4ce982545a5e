#include "cpu/engine.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "cpu/loops/elements.h"
#include "cpu/plan.h"
#include "provider/lru_cache.h"
#include "provider/region_cost.h"

namespace glowplug::cpu {
namespace {

using Role = ir::Buffer::Role;
using Clock = std::chrono::steady_clock;

constexpr size_t kCachedPlans = 32;

// Whether a load repeats along the rows of a product, and is only added to its sums.
bool is_bias(const ir::Region& region, int load) {
  const bool multiplies = region.anchor != nullptr && region.anchor->is<ir::Product, ir::Convolution>();
  const Shape& strides = region.steps[load].access.strides;
  return multiplies && std::ranges::count(strides, Dim(0)) + 1 == std::ssize(strides) &&
         std::ranges::all_of(region.steps, [&](const ir::Step& step) {
           if (!std::ranges::contains(step.arguments, load)) return true;
           return step.kind == ir::Step::Kind::kApply && step.op == ir::ElementOp::kAdd &&
                  std::ranges::contains(step.arguments, 0);
         });
}

// By buffer.
std::vector<ConstantUse> constant_uses(const ir::Schedule& schedule, std::span<const Kernel> kernels) {
  std::vector<ConstantUse> uses(schedule.buffers.size(), ConstantUse::kNone);
  const auto note = [&](int buffer, ConstantUse use) {
    uses[buffer] = uses[buffer] == ConstantUse::kNone || uses[buffer] == use ? use : ConstantUse::kAny;
  };
  for (size_t index = 0; index < kernels.size(); ++index) {
    const ir::Region& region = schedule.regions[index];
    for (size_t operand = 0; operand < region.operands.size(); ++operand) {
      if (operand != 1 || !kernels[index].packs_second_operand) {
        note(region.operands[operand].access.buffer, ConstantUse::kAny);
      }
    }
    for (int at = 0; at < std::ssize(region.steps); ++at) {
      const ir::Step& step = region.steps[at];
      if (step.kind != ir::Step::Kind::kLoad) continue;
      const ConstantUse plain = is_bias(region, at) ? ConstantUse::kBias : ConstantUse::kAny;
      note(step.access.buffer, step.lookups.empty() ? plain : ConstantUse::kTable);
    }
  }
  return uses;
}

double median(std::vector<double> samples) {
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

double microseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

class CpuEngine final : public Engine {
 public:
  CpuEngine(ir::Schedule schedule, std::span<const int64_t> example_symbols, Resources& resources)
      : schedule_(std::move(schedule)), resources_(resources), kernels_(schedule_.regions.size()) {
    resources.pool.for_each(std::ssize(kernels_), [&](int64_t index, int) {
      kernels_[index] = compile_region({schedule_, schedule_.regions[index], example_symbols, resources.weights});
    });
    load_constants();
  }

  void run(const Call& call) const override { execute(call, {}); }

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
      std::vector<double> microseconds(kernels_.size());
      const auto start = Clock::now();
      execute(call, microseconds);
      totals.push_back(microseconds_since(start));
      for (size_t region = 0; region < samples.size(); ++region) samples[region].push_back(microseconds[region]);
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
  void load_constants() {
    const std::vector<ConstantUse> uses = constant_uses(schedule_, kernels_);
    constants_.resize(uses.size() + 1);
    for (size_t id = 0; id < uses.size(); ++id) {
      const ir::Buffer& buffer = schedule_.buffers[id];
      if (buffer.role != Role::kConstant || uses[id] == ConstantUse::kNone) continue;
      constants_[id] = const_cast<std::byte*>(resources_.weights.plain(buffer.constant, uses[id]));
    }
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
        workspace.buffers[id] = workspace.arena.data() + plan.offset_of(id);
      }
    }
    workspace.buffers.back() = workspace.arena.data() + plan.scratch_offset();
  }

  void execute(const Call& call, std::span<double> microseconds) const {
    ThreadPool& pool = resources_.pool;
    const auto plan = plans_.get_or_create(call.symbols, [&] {
      return Plan({schedule_, kernels_, resources_.weights, resources_.always_bands}, call.symbols, pool.threads());
    });
    const auto workspace = resources_.workspaces.lease(plan->arena_bytes());
    bind_buffers(call, *plan, *workspace);
    plan->run(workspace->buffers, pool, microseconds);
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
