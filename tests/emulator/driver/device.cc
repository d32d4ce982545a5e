// The card, an H100, and its one context.
#include <cstdio>
#include <cstdlib>

#include "emulator/driver/driver.h"

namespace glowplug::emulator {
namespace {

thread_local int contexts_pushed = 0;

CUresult answer(int* result, int value) {
  *result = value;
  return CUDA_SUCCESS;
}

int multiprocessors() {
  const char* asked = std::getenv("GLOWPLUG_EMULATOR_SMS");
  return asked != nullptr ? static_cast<int>(std::strtol(asked, nullptr, 10)) : 132;
}

}  // namespace

bool has_context() { return contexts_pushed > 0; }

}  // namespace glowplug::emulator

using namespace glowplug::emulator;

CUresult cuInit(unsigned /*flags*/) { return CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int* version) { return answer(version, CUDA_VERSION); }
CUresult cuDeviceGetCount(int* count) { return answer(count, 1); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return ordinal == 0 ? answer(device, 0) : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuGetErrorName(CUresult error, const char** name) {
#define GLOWPLUG_NAME(value) \
  case value: *name = #value; return CUDA_SUCCESS
  switch (error) {
    GLOWPLUG_NAME(CUDA_ERROR_INVALID_CLUSTER_SIZE);
    GLOWPLUG_NAME(CUDA_ERROR_INVALID_CONTEXT);
    GLOWPLUG_NAME(CUDA_ERROR_INVALID_DEVICE);
    GLOWPLUG_NAME(CUDA_ERROR_INVALID_IMAGE);
    GLOWPLUG_NAME(CUDA_ERROR_INVALID_VALUE);
    GLOWPLUG_NAME(CUDA_ERROR_ILLEGAL_STATE);
    GLOWPLUG_NAME(CUDA_ERROR_NOT_FOUND);
    GLOWPLUG_NAME(CUDA_ERROR_NOT_READY);
    GLOWPLUG_NAME(CUDA_ERROR_NOT_SUPPORTED);
    GLOWPLUG_NAME(CUDA_ERROR_OUT_OF_MEMORY);
    GLOWPLUG_NAME(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    default: *name = nullptr; return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuGetErrorString(CUresult /*error*/, const char** meaning) {
  *meaning = "the emulator refused the call";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int capacity, CUdevice /*device*/) {
  std::snprintf(name, capacity, "Emulated H100");
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice /*device*/) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return answer(value, 9);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return answer(value, 0);
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return answer(value, multiprocessors());
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return answer(value, kMostSharedBytes);
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE: return answer(value, 1'980'000);
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE: return answer(value, 2'619'000);
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH: return answer(value, 5120);
    default: return CUDA_ERROR_NOT_SUPPORTED;
  }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice /*device*/) {
  *context = reinterpret_cast<CUcontext>(&driver_mutex);  // any address that is not null
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  if (context == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  ++contexts_pushed;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  if (!has_context()) return CUDA_ERROR_INVALID_CONTEXT;
  --contexts_pushed;
  return context != nullptr ? cuDevicePrimaryCtxRetain(context, 0) : CUDA_SUCCESS;
}
