#pragma once

#include <cstdint>

namespace glowplug::gpu {

// How kernels report a failure without faulting the context. Mirrors kernels/memory.cuh.
struct alignas(16) Status {
  uint32_t bad_index_kernel = 0;  // counted from 1
  int32_t lookup = 0;             // step * kLookupsInStep + which of the step's lookups
  int64_t index = 0;
  uint32_t overflow_kernel = 0;
};

inline constexpr int kLookupsInStep = 256;

}  // namespace glowplug::gpu
