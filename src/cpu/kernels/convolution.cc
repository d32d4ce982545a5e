#include "cpu/kernels/convolution.h"

#include "cpu/kernels/winograd_form.h"
#include "cpu/loops/elements.h"
#include "cpu/loops/window.h"

namespace glowplug::cpu {
namespace {

Axes depth_axes(int rank) {
  Axes axes = axis_range(kFirstSpatialAxis, rank);
  axes.push_back(kChannelAxis);
  return axes;
}

// With zeros wherever a window leaves the image, every pixel has the same taps.
Margins margins_for(const Strided& image, const Extents& filters, const Extents& result, const ir::Sliding& sliding,
                    const Extents& pads) {
  Margins margins{Extents(image.rank(), 0), Extents(image.rank(), 0)};
  for (int axis = kFirstSpatialAxis; axis < image.rank(); ++axis) {
    const int spatial = axis - kFirstSpatialAxis;
    const int64_t last = (result[axis] - 1) * sliding.strides[spatial] +
                         (filters[axis] - 1) * sliding.dilations[spatial] - pads[spatial];
    margins.before[axis] = std::max<int64_t>(pads[spatial], 0);
    margins.after[axis] = std::max<int64_t>(last + 1 - image.extents[axis], 0);
  }
  return margins;
}

bool goes_across_channels(const ir::Region& region) {
  const Shape& filters = region.operands[1].shape;
  const Dim& group = filters[kChannelAxis];
  const int64_t groups = region.anchor->as<ir::Convolution>()->groups;
  if (groups == 1 || !group.is_constant() || filters[0] != group * groups) return false;
  return group == 1 || (working_type(region.anchor->dtype) == DType::kFloat32 && can_mix_channels(group.constant()));
}

// As in the layer that gives an image its colours.
bool has_few_filters(const ir::Region& region) {
  const Shape& filters = region.operands[1].shape;
  if (!is_static(filters) || working_type(region.anchor->dtype) != DType::kFloat32) return false;
  const Extents sizes = evaluate(filters, {});
  return sizes[kChannelAxis] >= kLeastDotDepth &&
         has_few_columns(sizes[0], element_count(Extents(sizes.begin() + 1, sizes.end())));
}

const std::byte* packed_filters(const ir::Region& region, const ConstantOperand& filters) {
  const int64_t groups = region.anchor->as<ir::Convolution>()->groups;
  return packed_panels(filters, filter_matrices(filters.view(), groups), kFilterPanels);
}

}  // namespace

Matrices filter_matrices(const Strided& filters, int64_t groups) {
  const int64_t columns = filters.extents[0] / groups;
  return {IndexSpace({groups}, {0}, {{columns * filters.strides[0]}}),
          filters.space(depth_axes(filters.rank())),
          columns,
          filters.strides[0],
          rows_in_lane(filters.dtype),
          filters.extents[kChannelAxis]};
}

std::unique_ptr<Task> plan_implicit_gemm(const ir::Schedule& schedule, const ir::Region& region,
                                         const ConstantOperand* constant_filters, Planner& planner) {
  const auto& [sliding, groups] = *region.anchor->as<ir::Convolution>();
  const int rank = region.anchor->rank();
  GemmProblem problem{.row_axes = pixel_axes(rank), .column_axis = kChannelAxis, .batches_are_columns = true};
  if (constant_filters != nullptr) {
    problem.type = constant_filters->view().dtype;
    problem.packed = packed_filters(region, *constant_filters);
  }
  problem.take_right(schedule, region, 0, planner);
  if (has_few_filters(region))
    problem.unpacked = problem.staging.copy(problem.unpacked, problem.type, kChannelAxis, planner, {});
  problem.right = filter_matrices(problem.unpacked, groups);

  const Strided image(schedule, region.operands[0], planner.symbols());
  const Extents& filters = problem.unpacked.extents;
  const Extents result = evaluate(region.domain, planner.symbols());
  const Extents pads = evaluate(sliding.pads, planner.symbols());
  Margins margins = margins_for(image, filters, result, sliding, pads);
  problem.choose_loop(region, planner);
  constexpr int64_t kMostTaps = 64;
  const int64_t taps = element_count(Extents(filters.begin() + kFirstSpatialAxis, filters.end()));
  if (!margins.are_empty() && problem.reads_in_place(image, kChannelAxis) && image.strides[kChannelAxis] == 1 &&
      filters[kChannelAxis] >= kLeastUncopiedChannels && taps <= kMostTaps && element_count(image.extents) > 0) {
    problem.borders.emplace(image, filters, result, sliding, pads);
    margins = {Extents(rank), Extents(rank)};
  }
  problem.take_left(image, kChannelAxis, planner, margins);

  Extents pixel_strides = problem.left.strides;
  Extents tap_strides = problem.left.strides;
  for (int axis = kFirstSpatialAxis; axis < rank; ++axis) {
    const int spatial = axis - kFirstSpatialAxis;
    problem.left.offset += (margins.before[axis] - pads[spatial]) * problem.left.strides[axis];
    pixel_strides[axis] *= sliding.strides[spatial];
    tap_strides[axis] *= sliding.dilations[spatial];
  }
  problem.left_batches = IndexSpace({groups}, {0}, {{filters[kChannelAxis] * tap_strides[kChannelAxis]}});
  problem.left_rows = IndexSpace(result, problem.row_axes, {pixel_strides});
  problem.left_depth = IndexSpace(filters, depth_axes(rank), {tap_strides});
  return std::make_unique<GemmTask>(std::move(problem), region, planner);
}

Kernel compile_convolution(const KernelSource& source) {
  if (runs_along_lines(source.region)) return compile_plane_filters(source);
  if (goes_across_channels(source.region)) return compile_window(source);
  const auto filters =
      has_few_filters(source.region) ? std::nullopt : ConstantOperand::find(source, packed_type(source));
  // A band takes the method of the whole, whose filters are packed.
  const ir::Region& whole = source.whole != nullptr ? *source.whole : source.region;
  const auto plan = [&schedule = source.schedule, &region = source.region, &whole, filters](Planner& planner) {
    if (const auto form = filters ? choose_winograd(whole, *filters, planner.symbols()) : std::nullopt) {
      return plan_winograd(schedule, region, *form, *filters, planner);
    }
    return plan_implicit_gemm(schedule, region, filters ? &*filters : nullptr, planner);
  };
  if (!filters) return {"implicit GEMM", plan};
  // The form that the first call needs is packed now, when all threads take part.
  if (const auto form = choose_winograd(whole, *filters, source.example_symbols)) {
    winograd_filters(*form, *filters);
    const PatchAxis& lines = form->axes[WinogradForm::kAxes + kFirstSpatialAxis - whole.anchor->rank()];
    return {form->terms() == kPatchSide ? "Winograd on one axis" : "Winograd", plan, true, lines.stretch()};
  }
  packed_filters(source.region, *filters);
  return {"implicit GEMM" + packed_tactic(*filters), plan, true};
}

}  // namespace glowplug::cpu
