#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "ir/schedule.h"

namespace glowplug {

struct MemoryPlan {
  std::vector<size_t> offsets;  // by buffer; set for the temporaries that some region touches
  size_t bytes = 0;
};

inline constexpr size_t kBufferAlignment = 256;

// Places the temporaries in one arena. With `reuse`, two buffers share bytes only if one's last region comes strictly
// before the other's first. Regions finish in order, or else each by the end of its `last_concurrent` one.
MemoryPlan plan_memory(const ir::Schedule& schedule, std::span<const int64_t> symbols, bool reuse = true,
                       std::span<const int> last_concurrent = {});

}  // namespace glowplug
