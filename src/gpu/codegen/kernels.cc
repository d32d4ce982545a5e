#include "gpu/codegen/kernels.h"

#include <algorithm>

namespace glowplug::gpu {

std::vector<Kernel> write_kernels(const Job& job, int most) {
  const ir::Value anchor = job.region.anchor;
  if (anchor == nullptr || anchor->is<ir::Scatter>()) return {write_map_kernel(job)};
  if (anchor->is<ir::Window>() || is_depthwise(job)) return write_window_kernels(job, most);
  if (anchor->is<ir::Product, ir::Convolution>()) return write_product_kernels(job, most);
  if (anchor->is<ir::Attention>()) return write_attention_kernels(job, most);
  if (anchor->is<ir::Sort>()) return {write_sort_kernel(job)};
  if (anchor->is<ir::Suppress>()) return {write_suppress_kernel(job)};
  return {write_row_kernel(job)};
}

int widest_lanes(const Job& job) {
  const auto is_narrow = [&](int buffer) { return bytes_of(job.schedule.buffers[buffer].dtype) <= 2; };
  return std::ranges::any_of(job.region.buffers_written(), is_narrow) ||
                 std::ranges::any_of(job.region.buffers_read(), is_narrow)
             ? 8
             : 4;
}

std::string_view reducer_name(ir::Reduction reduction) {
  switch (reduction) {
    case ir::Reduction::kSum: return "Sum";
    case ir::Reduction::kMean: return "Mean";
    case ir::Reduction::kProduct: return "Product";
    case ir::Reduction::kMin: return "Min";
    case ir::Reduction::kMax: return "Max";
    case ir::Reduction::kArgMin: return "ArgMin";
    case ir::Reduction::kArgMax: return "ArgMax";
  }
  return {};
}

}  // namespace glowplug::gpu
