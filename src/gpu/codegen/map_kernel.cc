#include <algorithm>

#include "gpu/codegen/kernels.h"
#include "gpu/codegen/step_writer.h"

namespace glowplug::gpu {

namespace {

// The axis along which a whole tensor is read, if the store goes along another. Neighbouring threads then take
// neighbours on this axis, while each one writes a whole sector.
std::optional<int> transposed_axis(const Job& job, const ir::Access& store) {
  constexpr int64_t kShortest = 8;
  const auto varying = [](const ir::Access& access) {
    return std::ranges::count_if(access.strides, [](const Dim& stride) { return stride != 0; });
  };
  for (const ir::Step& step : job.region.steps) {
    if (step.kind != ir::Step::Kind::kLoad || varying(step.access) < varying(store)) continue;
    const auto axis = std::ranges::find(step.access.strides, Dim(1)) - step.access.strides.begin();
    if (axis == std::ssize(store.strides) || store.strides[axis] == 1) break;
    if (job.example(job.region.domain[axis]) >= kShortest) return static_cast<int>(axis);
  }
  return {};
}

}  // namespace

Kernel write_map_kernel(const Job& job) {
  constexpr int kThreads = 128;
  const ir::Region& region = job.region;
  const ir::Step& store = *std::ranges::find(region.steps, ir::Step::Kind::kStore, &ir::Step::kind);
  Frame frame{.domain = region.domain, .column = axis_range(0, static_cast<int>(region.domain.size()))};
  int lanes = 1;
  if (store.lookups.empty()) {
    frame.column = in_memory_order(frame.column, store.access, job);
    if (const std::optional<int> axis = transposed_axis(job, store.access)) {
      std::erase(frame.column, *axis);
      frame.row = {*axis};
    }
    lanes = frame.contiguous_columns(store.access, frame.row.empty() ? widest_lanes(job) : 8);
  }

  SourceWriter writer(job);
  writer.size_function("rows", frame.count(frame.row));
  writer.size_function("columns", frame.count(frame.column));
  write_steps(writer, "Steps", frame, epilogue_of(region, lanes));
  return std::move(writer).finish("map.cuh", "map_kernel<K>(p)",
                                  {.tactic = fmt::format("map x{}{}", lanes, frame.row.empty() ? "" : " across"),
                                   .blocks = ceil_div(element_count(region.domain), int64_t{kThreads} * lanes),
                                   .threads = kThreads});
}

}  // namespace glowplug::gpu
