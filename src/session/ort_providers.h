#pragma once

#include <array>
#include <map>

#include "session/options.h"

// Turns ONNX Runtime's ways of setting up a session into Options.
namespace glowplug {

inline constexpr std::string_view kGlowplugProvider = "GlowplugExecutionProvider";
inline constexpr std::string_view kTensorrtProvider = "TensorrtExecutionProvider";
inline constexpr std::string_view kCudaProvider = "CUDAExecutionProvider";
inline constexpr std::string_view kCpuProvider = "CPUExecutionProvider";
// All but the last are names of the GPU provider.
inline constexpr std::array kProviderNames = {kGlowplugProvider, kTensorrtProvider, kCudaProvider, kCpuProvider};

struct ProviderRequest {
  std::string name;
  std::map<std::string, std::string> options;
};

// The list chooses the device: the CPU if it is first, kPreferGpu if it comes later, and otherwise kGpu. Where two
// providers set one thing, the first wins. TensorRT's provider with no options reads the ORT_TENSORRT_* variables.
// An empty list changes nothing.
void apply_providers(Options& options, std::span<const ProviderRequest> providers);

// An entry of SessionOptions. "glowplug.KEY" sets an option. Keys that tune ONNX Runtime's own parts have no effect.
void apply_session_entry(Options& options, std::string_view key, std::string_view value);

}  // namespace glowplug
