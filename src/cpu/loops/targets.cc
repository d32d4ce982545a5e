#include "cpu/loops/targets.h"

#include <hwy/targets.h>

#include <atomic>

namespace glowplug::cpu {
namespace {

std::atomic<int64_t> detected_targets = 0;

}  // namespace

void detect_targets() { detected_targets = hwy::SupportedTargets(); }

bool has_any_target(int64_t targets) {
  if (detected_targets == 0) detect_targets();
  return (detected_targets & targets) != 0;
}

}  // namespace glowplug::cpu
