#include <algorithm>

#include "gpu/codegen/kernels.h"
#include "gpu/codegen/step_writer.h"

namespace glowplug::gpu {

Kernel write_map_kernel(const Job& job) {
  constexpr int kThreads = 128;
  const ir::Region& region = job.region;
  const ir::Step& store = *std::ranges::find(region.steps, ir::Step::Kind::kStore, &ir::Step::kind);
  Frame frame{.domain = region.domain, .column = axes_between(0, static_cast<int>(region.domain.size()))};
  int lanes = 1;
  if (store.lookups.empty()) {
    frame.column = in_memory_order(frame.column, store.access, job);
    lanes = frame.contiguous_columns(store.access, widest_lanes(job));
  }

  SourceWriter writer(job);
  const Dim count = frame.count(frame.column);
  writer.size_function("columns", count);
  write_steps(writer, "Steps", frame, epilogue_of(region, lanes));
  return std::move(writer).finish("map.cuh", "map_kernel<K>(p)",
                                  {.tactic = fmt::format("map x{}", lanes),
                                   .blocks = ceil_div(count, int64_t{kThreads} * lanes),
                                   .threads = kThreads});
}

}  // namespace glowplug::gpu
