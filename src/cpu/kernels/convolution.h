#pragma once

#include "cpu/kernels/gemm.h"

namespace glowplug::cpu {

inline constexpr int kChannelAxis = 1;
inline constexpr int kFirstSpatialAxis = 2;
// With fewer, an image is copied to give it margins. The copy is small, and joins the taps of a line into one segment.
inline constexpr int kLeastUncopiedChannels = 16;

// The batch axis and the spatial axes.
inline Axes pixel_axes(int rank) { return other_axes(rank, {kChannelAxis}); }

// A matrix for each group. Its depth runs over the taps, and within each over the channels.
Matrices filter_matrices(const Strided& filters, int64_t groups);

// A convolution as a product whose left operand is read straight from the image. `constant_filters` may be null.
std::unique_ptr<Task> plan_implicit_gemm(const ir::Schedule& schedule, const ir::Region& region,
                                         const ConstantOperand* constant_filters, Planner& planner);

}  // namespace glowplug::cpu
