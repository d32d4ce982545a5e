#pragma once

#include <string_view>

namespace glowplug::gpu {

// All that building an engine needs to know about a card.
struct DeviceSpec {
  int arch = 0;  // 86 for sm_86
  int sm_count = 0;
  int shared_bytes = 0;  // the most that one block may have

  bool has_async_copies() const { return arch >= 80; }  // and tf32 and bf16 tensor cores
  bool has_float8() const { return arch >= 89; }
  bool has_clusters() const { return arch >= 90; }  // and dependent launch
  bool has_wgmma() const { return arch == 90; }
  // The most that each of `blocks` blocks on one SM may have. The driver keeps a kilobyte for every block.
  int shared_bytes_for(int blocks) const { return (shared_bytes + 1024) / blocks - 1024; }
};

inline constexpr int kOldestArch = 75;

// A typical card of an architecture such as "sm_86".
DeviceSpec spec_of(std::string_view arch);

}  // namespace glowplug::gpu
