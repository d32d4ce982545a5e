#pragma once

#include <functional>

#include "session/options.h"

namespace glowplug {

// An option of ONNX Runtime's TensorRT, CUDA or CPU provider that Glowplug has under another name, or not at all.
struct OrtOption {
  std::string_view name;
  std::string_view key;  // the row of option_table() that takes the value as it is; if there is none, `apply` does
  std::string_view values;
  std::function<void(Options& options, std::string_view value)> apply;
};

std::span<const OrtOption> ort_option_table();

}  // namespace glowplug
