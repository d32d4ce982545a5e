#pragma once

#include <filesystem>

#include "core/tensor.h"

namespace glowplug::cli {

// NumPy's file format, versions 1 to 3, in either order of axes and of bytes.
Tensor read_npy(const std::filesystem::path& path);

bool npy_can_hold(DType dtype);
void write_npy(const std::filesystem::path& path, const Tensor& tensor);

}  // namespace glowplug::cli
