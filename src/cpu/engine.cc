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
    const auto plan =
        plans_.get_or_create(call.symbols, [&] { return Plan(schedule_, kernels_, call.symbols, pool.threads()); });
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
