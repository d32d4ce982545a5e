#include <algorithm>
#include <cstdlib>

#include "gpu/card.h"
#include "gpu/compiler.h"
#include "gpu/provider.h"

namespace glowplug::gpu {

Report report() {
  Report found;
  int newest_cuda = CompileTarget().newest_cuda;
  try {
    newest_cuda = driver().version;
    found.driver_version = fmt::format("{}.{}", newest_cuda / 1000, newest_cuda % 1000 / 10);
    int newest_arch = 0;
    for (int ordinal = 0; ordinal < card_count(); ++ordinal) {
      const CardInfo card = describe_card(ordinal);
      found.cards.push_back({card.name, fmt::format("sm_{}", card.spec.arch), card.memory_bytes});
      newest_arch = std::max(newest_arch, card.spec.arch);
    }
    if (newest_arch < kOldestArch)
      found.problems.push_back(fmt::format("no GPU is sm_{} (T4, RTX 20) or later", kOldestArch));
  } catch (const Error& error) {
    found.problems.emplace_back(error.what());
  }
  try {
    found.nvrtc_version = nvrtc_version(newest_cuda);
  } catch (const Error& error) {
    found.problems.emplace_back(error.what());
  }
  return found;
}

bool is_installed() {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible != nullptr && (*visible == '\0' || *visible == '-')) return false;
  try {
    nvrtc_version(installed_driver_version());
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace glowplug::gpu
