#pragma once

#include <vector>

#include "gpu/codegen/source_writer.h"

namespace glowplug::gpu {

// Up to `most` ways to run the region, the one that the cost model likes best first.
std::vector<Kernel> write_kernels(const Job& job, int most);

// One for each skeleton.
Kernel write_map_kernel(const Job& job);
Kernel write_row_kernel(const Job& job);
Kernel write_sort_kernel(const Job& job);
Kernel write_suppress_kernel(const Job& job);
std::vector<Kernel> write_window_kernels(const Job& job, int most);
std::vector<Kernel> write_product_kernels(const Job& job, int most);
std::vector<Kernel> write_attention_kernels(const Job& job, int most);

// Whether the region is a convolution with one fixed filter for each channel.
bool is_depthwise(const Job& job);
// How many elements make a thread's widest access worthwhile in this region.
int widest_lanes(const Job& job);
// The reducer in kernels/reducers.cuh.
std::string_view reducer_name(ir::Reduction reduction);

}  // namespace glowplug::gpu
