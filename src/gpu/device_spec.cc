#include "gpu/device_spec.h"

#include <fmt/ranges.h>

#include <array>
#include <vector>

#include "core/error.h"

namespace glowplug::gpu {

DeviceSpec spec_of(std::string_view arch) {
  constexpr int kKiB = 1024;
  constexpr std::array<DeviceSpec, 7> kTypical = {{{75, 40, 64 * kKiB},
                                                   {80, 108, 163 * kKiB},
                                                   {86, 84, 99 * kKiB},
                                                   {89, 58, 99 * kKiB},
                                                   {90, 132, 227 * kKiB},
                                                   {100, 148, 227 * kKiB},
                                                   {120, 84, 99 * kKiB}}};
  std::vector<std::string> names;
  for (const DeviceSpec& spec : kTypical) {
    if (names.emplace_back(fmt::format("sm_{}", spec.arch)) == arch) return spec;
  }
  fail(ErrorKind::kInvalidArgument, "unknown GPU architecture '{}': expected one of {}", arch, fmt::join(names, ", "));
}

}  // namespace glowplug::gpu
