#pragma once

#include <memory>
#include <string>

#include "cpu/task.h"
#include "cpu/weight_store.h"
#include "ir/schedule.h"

namespace glowplug::cpu {

// A region, compiled for all sizes. It refers to the schedule and the weight store, which outlive it.
struct Kernel {
  std::string tactic;
  PlanTask plan;
  bool packs_second_operand = false;  // and so never reads it from its buffer
  int64_t line_multiple = 1;          // of the bands that it is fastest on
};

struct KernelSource {
  const ir::Schedule& schedule;
  const ir::Region& region;
  std::span<const int64_t> example_symbols;  // valid only while compiling
  WeightStore& weights;
  const ir::Region* whole = nullptr;  // if `region` is a band of it
};

// A compiled schedule.
struct PlanSource {
  const ir::Schedule& schedule;
  std::span<const Kernel> kernels;  // by region
  WeightStore& weights;
  bool always_bands = false;
};

Kernel compile_region(const KernelSource& source);

Kernel compile_map(const KernelSource& source);  // also for Scatter
Kernel compile_reduction(const KernelSource& source);
Kernel compile_rows(const KernelSource& source);  // Softmax, Normalize, Scan, ArgMin and ArgMax
Kernel compile_scan(const KernelSource& source);
Kernel compile_sort(const KernelSource& source);
Kernel compile_product(const KernelSource& source);
Kernel compile_convolution(const KernelSource& source);
Kernel compile_pooling(const KernelSource& source);
Kernel compile_window(const KernelSource& source);         // pooling or depthwise convolution, across channels
Kernel compile_plane_filters(const KernelSource& source);  // depthwise convolution, along lines
Kernel compile_attention(const KernelSource& source);
Kernel compile_lone(const KernelSource& source);  // for an anchor that stands alone

// Whether a Window or Convolution can run along the lines of a channels-first image, and whether a region's has one.
bool slides_on_planes(const ir::Node& node);
bool runs_along_lines(const ir::Region& region);

// For a task that is made from the schedule, the region, `extra` and the planner.
template <class PlannedTask, class... Extra>
Kernel kernel_of(std::string tactic, const KernelSource& source, Extra... extra) {
  return {std::move(tactic), [&schedule = source.schedule, &region = source.region, extra...](Planner& planner) {
            return std::make_unique<PlannedTask>(schedule, region, extra..., planner);
          }};
}

}  // namespace glowplug::cpu
