#pragma once

#include <string>

#include "nvrtc/pool.h"

namespace glowplug::gpu {

struct CompileTarget {
  int arch = 0;             // 86 for sm_86
  bool portable = false;    // PTX, which the driver translates for a newer card, in place of machine code
  int newest_cuda = 99999;  // the driver's version: it cannot load what a later major release of NVRTC makes
};

// Compiles a generated source, which may include the skeletons, with NVRTC. Thread-safe.
std::string compile_kernel(const std::string& source, const CompileTarget& target, nvrtc::Pool& pool);

// The flags and skeletons that compile_kernel would use.
std::string describe_target(const CompileTarget& target);

// "13.0". Throws a kDevice Error that says what to install if there is no NVRTC that suits the driver.
std::string nvrtc_version(int newest_cuda);

}  // namespace glowplug::gpu
