#pragma once

#include "cpu/kernels/gemm.h"

namespace glowplug::cpu {

inline constexpr int kChannelAxis = 1;
inline constexpr int kFirstSpatialAxis = 2;

// The batch axis and the spatial axes.
inline Axes pixel_axes(int rank) { return other_axes(rank, {kChannelAxis}); }

// A matrix for each group. Its depth runs over the taps, and within each over the channels.
Matrices filter_matrices(const Strided& filters, int64_t groups);

// A convolution as a product whose left operand is read straight from the image. `packed` may be null.
std::unique_ptr<Task> plan_implicit_gemm(const ir::Schedule& schedule, const ir::Region& region,
                                         const std::byte* packed, Planner& planner);

}  // namespace glowplug::cpu
