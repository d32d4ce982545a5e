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

GemmProblem describe(const ir::Schedule& schedule, const ir::Region& region, const std::byte* packed,
                     Planner& planner) {
  const int last = region.anchor->rank() - 1;
  GemmProblem problem{.packed = packed, .column_axis = last};
  problem.take_right(schedule, region, last, planner);
  problem.right = matrices_of(problem.unpacked);
  problem.choose_loop(region, planner);
  problem.take_left({schedule, region.operands[0], planner.symbols()}, last, planner);

  problem.row_axes = distinct_batch_axes(problem.unpacked);
  const Axes rows = other_axes(last, problem.row_axes);
  problem.left_batches = problem.left.space(problem.row_axes);
  problem.left_rows = problem.left.space(rows);
  problem.left_depth = problem.left.space({last});
  problem.row_axes.insert(problem.row_axes.end(), rows.begin(), rows.end());
  return problem;
}

}  // namespace

Kernel compile_product(const KernelSource& source) {
  auto weights = ConstantOperand::find(source, packed_type(source.region));
  if (weights && suits_dots(matrices_of(weights->view()), weights->view().dtype, kMostDotRows + 1)) weights.reset();
  const std::byte* packed = weights ? packed_panels(*weights, matrices_of(weights->view()), kProductPanels) : nullptr;
  return {weights ? "GEMM" + packed_tactic(*weights) : "GEMM",
          [&schedule = source.schedule, &region = source.region, packed](Planner& planner) {
            return std::make_unique<GemmTask>(describe(schedule, region, packed, planner), region, planner);
          },
          weights.has_value()};
}

}  // namespace glowplug::cpu
