#include <ranges>

#include "cpu/kernels/kernel.h"
#include "cpu/kernels/staging.h"
#include "ir/interpreter.h"

namespace glowplug::cpu {
namespace {

class LoneTask final : public Task {
 public:
  LoneTask(const ir::Schedule& schedule, const ir::Region& region, Planner& planner)
      : anchor_(*region.anchor), result_(schedule, {region.steps.back().access, region.domain}, planner.symbols()) {
    for (const ir::Operand& operand : region.operands) operands_.emplace_back(schedule, operand, planner.symbols());
  }

  void run(const Context& context) const override {
    if (element_count(result_.extents) == 0) return;
    const auto whole = [&](const Strided& tensor) {
      return Tensor(tensor.dtype, tensor.extents, tensor.data(context.worker()), nullptr);
    };
    std::vector<Tensor> operands(std::from_range, operands_ | std::views::transform(whole));
    ir::compute_alone(anchor_, operands, whole(result_));
  }

 private:
  const ir::Node& anchor_;
  Strided result_;
  std::vector<Strided> operands_;
};

}  // namespace

Kernel compile_lone(const KernelSource& source) { return kernel_of<LoneTask>("whole tensors", source); }

}  // namespace glowplug::cpu
