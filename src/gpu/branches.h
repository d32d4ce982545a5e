#pragma once

#include <vector>

#include "ir/schedule.h"

namespace glowplug::gpu {

// Which regions of a schedule may run at the same time. Each member is by region.
struct Branches {
  std::vector<std::vector<int>> prerequisites;  // none of which follows from another
  std::vector<int> last_concurrent;             // the last region that need not wait for it, or itself

  static Branches of(const ir::Schedule& schedule);
};

}  // namespace glowplug::gpu
