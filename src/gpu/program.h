#pragma once

#include <vector>

#include "gpu/branches.h"
#include "gpu/loader.h"

namespace glowplug::gpu {

// A schedule with a kernel for each region. It never changes, and all executions share it.
struct Program {
  std::shared_ptr<const ir::Schedule> schedule;
  std::vector<LoadedKernel> kernels;
  Branches branches;     // empty if the kernels form one chain
  bool overlap = false;  // dependent launch
  bool serial = false;   // see Settings
};

}  // namespace glowplug::gpu
