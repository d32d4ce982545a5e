#pragma once

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <string>

#include "core/error.h"
#include "core/tensor.h"

// What every part of the plugin needs of ONNX Runtime's C API.
namespace glowplug::ort_plugin {

inline constexpr const char* kProviderName = "GlowplugExecutionProvider";
// ONNX Runtime calls this vendor's GPUs "cuda".
inline constexpr uint32_t kNvidia = 0x10DE;

// No exception may reach ONNX Runtime.
template <class Action>
OrtStatus* to_status(const Action& action) noexcept {
  try {
    action();
    return nullptr;
  } catch (const Error& error) {
    const OrtErrorCode code = error.kind() == ErrorKind::kInvalidArgument ? ORT_INVALID_ARGUMENT
                              : error.kind() == ErrorKind::kUnsupported   ? ORT_NOT_IMPLEMENTED
                                                                          : ORT_FAIL;
    return Ort::GetApi().CreateStatus(code, error.what());
  } catch (const std::exception& error) {
    return Ort::GetApi().CreateStatus(ORT_FAIL, error.what());
  }
}

inline Memory memory_of(const OrtValue* value) {
  const OrtEpApi& api = Ort::GetEpApi();
  const OrtMemoryDevice* device = api.Value_GetMemoryDevice(value);
  const bool is_on_gpu = api.MemoryDevice_GetDeviceType(device) == OrtMemoryInfoDeviceType_GPU &&
                         api.MemoryDevice_GetMemoryType(device) == OrtDeviceMemoryType_DEFAULT;
  return is_on_gpu ? Memory::kDevice : Memory::kHost;
}

}  // namespace glowplug::ort_plugin
