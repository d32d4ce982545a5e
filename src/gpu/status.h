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

// Every kernel's parameters start with this. Mirrors kernels/memory.cuh.
struct Reporter {
  Status* status = nullptr;
  uint64_t* start_times = nullptr;  // if given, has a word for each kernel
  uint32_t kernel = 0;
  uint32_t backwards = 0;
  const char* later_weights = nullptr;
  uint32_t later_bytes = 0;
  uint32_t later_bytes_of_block = 0;
};

inline constexpr int kLookupsInStep = 256;

}  // namespace glowplug::gpu
