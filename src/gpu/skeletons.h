#pragma once

#include <span>

namespace glowplug::gpu {

// A file of kernels/, embedded in the library for generated sources to include.
struct Skeleton {
  const char* name;
  const char* text;
};
std::span<const Skeleton> skeletons();

}  // namespace glowplug::gpu
