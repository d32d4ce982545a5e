#include "cpu/kernels/gemm.h"
#include "cpu/loops/elements.h"

namespace glowplug::cpu {
namespace {

// Batch axes along which the right operand repeats are just more rows.
Axes distinct_batch_axes(const Strided& right) {
  Axes axes = axis_range(0, right.rank() - 2);
  std::erase_if(axes, [&](int axis) { return right.strides[axis] == 0; });
  return axes;
}

Matrices matrices_of(const Strided& right) {
  return {right.space(distinct_batch_axes(right)),
          right.space({right.rank() - 2}),
          right.extents.back(),
          right.strides.back(),
          rows_in_lane(right.dtype),
          right.extents[right.rank() - 2]};
}

// `problem` has only its packed weights and their type, if any.
GemmProblem describe(const ir::Schedule& schedule, const ir::Region& region, GemmProblem problem, Planner& planner) {
  const int last = region.anchor->rank() - 1;
  problem.column_axis = last;
  problem.take_right(schedule, region, last, planner);
  problem.right = matrices_of(problem.unpacked);
  problem.choose_loop(region, planner);
  problem.take_left({schedule, region.operands[0], planner.symbols()}, last, planner);

  problem.row_axes = distinct_batch_axes(problem.unpacked);
  const Axes rows = other_axes(last, problem.row_axes);
  problem.left_batches = problem.left.space(problem.row_axes);
  problem.left_rows = problem.left.space(rows);
  problem.left_depth = problem.left.space({last});
  problem.row_axes.append_range(rows);
  return problem;
}

Kernel product_kernel(const KernelSource& source, const std::string& tactic, DType type, const std::byte* packed,
                      const std::optional<CodedPanels>& coded) {
  return {"GEMM" + tactic,
          [&schedule = source.schedule, &region = source.region, type, packed, coded](Planner& planner) {
            return std::make_unique<GemmTask>(
                describe(schedule, region, {.type = type, .packed = packed, .coded = coded}, planner), region, planner);
          },
          packed != nullptr || coded};
}

}  // namespace

Kernel compile_product(const KernelSource& source) {
  const DType type = packed_type(source);
  if (const auto coded = pack_coded(source)) {
    return product_kernel(source, ", " + std::to_string(coded->coding.bits) + "-bit weights", type, nullptr, coded);
  }
  const auto weights = ConstantOperand::find(source, type);
  if (!weights || suits_dots(matrices_of(weights->view()), weights->view().dtype, kMostDotRows + 1)) {
    return product_kernel(source, "", type, nullptr, {});
  }
  return product_kernel(source, packed_tactic(*weights), type,
                        packed_panels(*weights, matrices_of(weights->view()), kProductPanels), {});
}

}  // namespace glowplug::cpu
