#include "gpu/driver.h"

#include "core/fork.h"

namespace glowplug::gpu {
namespace {

void check_with(const Driver& table, CUresult result, const char* doing) {
  if (result == CUDA_SUCCESS) return;
  const char* name = "unknown error";
  const char* meaning = "";
  table.cuGetErrorName(result, &name);
  table.cuGetErrorString(result, &meaning);
  fail(ErrorKind::kDevice, "CUDA failed while {}: {} ({})", doing, meaning ? meaning : "",
       name ? name : "unknown error");
}

Driver open_driver() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    fail(
        ErrorKind::kDevice,
        "no NVIDIA driver was found (libcuda.so.1): install driver 525 or later; in a container, pass the GPU through");
  }
  Driver table;
  GLOWPLUG_DRIVER_FUNCTIONS(GLOWPLUG_FIND_FUNCTION)
  find_function(library, "cuEventElapsedTime", table.event_elapsed_time);
  find_function(library, "cuStreamGetCaptureInfo_v2", table.get_capture_info);
  find_function(library, "cuStreamUpdateCaptureDependencies", table.update_capture_dependencies);
  check_with(table, table.cuDriverGetVersion(&table.version), "reading the driver's version");
  return table;
}

Driver start_driver() {
  Driver table = open_driver();
  table.generation = fork_generation();
  const CUresult started = table.cuInit(0);
  if (started == CUDA_ERROR_NO_DEVICE) {
    fail(ErrorKind::kDevice, "the NVIDIA driver sees no GPU: check nvidia-smi and CUDA_VISIBLE_DEVICES");
  }
  check_with(table, started, "starting the driver");
  return table;
}

}  // namespace

int installed_driver_version() { return open_driver().version; }

const Driver& driver() {
  static const Driver table = start_driver();
  return table;
}

void check(CUresult result, const char* doing) { check_with(driver(), result, doing); }

}  // namespace glowplug::gpu
