#pragma once

#include <cuda.h>

#include "core/shared_library.h"

#define GLOWPLUG_DRIVER_FUNCTIONS(X) \
  X(cuInit)                          \
  X(cuDriverGetVersion)              \
  X(cuGetErrorName)                  \
  X(cuGetErrorString)                \
  X(cuDeviceGetCount)                \
  X(cuDeviceGet)                     \
  X(cuDeviceGetName)                 \
  X(cuDeviceGetAttribute)            \
  X(cuDeviceTotalMem)                \
  X(cuDevicePrimaryCtxRetain)        \
  X(cuCtxPushCurrent)                \
  X(cuCtxPopCurrent)                 \
  X(cuMemGetInfo)                    \
  X(cuMemAlloc)                      \
  X(cuMemFree)                       \
  X(cuMemHostAlloc)                  \
  X(cuMemFreeHost)                   \
  X(cuMemcpyAsync)                   \
  X(cuMemcpy2DAsync)                 \
  X(cuMemsetD8Async)                 \
  X(cuModuleLoadData)                \
  X(cuModuleUnload)                  \
  X(cuModuleGetFunction)             \
  X(cuFuncSetAttribute)              \
  X(cuLaunchKernelEx)                \
  X(cuTensorMapEncodeTiled)          \
  X(cuStreamCreate)                  \
  X(cuStreamDestroy)                 \
  X(cuStreamSynchronize)             \
  X(cuStreamBeginCapture)            \
  X(cuStreamEndCapture)              \
  X(cuGraphInstantiateWithFlags)     \
  X(cuGraphLaunch)                   \
  X(cuGraphDestroy)                  \
  X(cuGraphExecDestroy)              \
  X(cuEventCreate)                   \
  X(cuEventDestroy)                  \
  X(cuEventRecord)

namespace glowplug::gpu {

struct Driver {
  GLOWPLUG_DRIVER_FUNCTIONS(GLOWPLUG_DECLARE_FUNCTION)
  // CUDA 13's header names later versions of these, which older drivers lack.
  CUresult (*event_elapsed_time)(float* milliseconds, CUevent start, CUevent end) = nullptr;
  CUresult (*get_capture_info)(CUstream, CUstreamCaptureStatus*, cuuint64_t* id, CUgraph*,
                               const CUgraphNode** last_nodes, size_t* count) = nullptr;
  CUresult (*update_capture_dependencies)(CUstream, CUgraphNode* nodes, size_t count, unsigned flags) = nullptr;
  int version = 0;     // 13000 for CUDA 13.0
  int generation = 0;  // of the process that started it
};

// Starts nothing, so a process that is forked afterwards can still use the GPU. Throws as driver() does.
int installed_driver_version();

// Loads and initialises libcuda at the first call. Throws a kDevice Error if there is no driver or no card.
const Driver& driver();

// Throws a kDevice Error that says what was being done.
void check(CUresult result, const char* doing);

}  // namespace glowplug::gpu
