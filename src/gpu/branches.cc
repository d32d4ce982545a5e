#include "gpu/branches.h"

#include <algorithm>
#include <functional>

namespace glowplug::gpu {

Branches Branches::of(const ir::Schedule& schedule) {
  const int count = static_cast<int>(schedule.regions.size());
  Branches branches{std::vector<std::vector<int>>(count), std::vector<int>(count)};
  std::vector<std::vector<int>> writers(schedule.buffers.size());
  std::vector<std::vector<bool>> follows(count);  // by region, and by earlier region
  for (int i = 0; i < count; ++i) {
    const ir::Region& region = schedule.regions[i];
    const std::vector<int> written = region.buffers_written();
    std::vector<int> needed = region.buffers_read();
    // Other regions that write one buffer write different parts of it.
    if (region.anchor != nullptr && region.anchor->is<ir::Scatter>()) needed.push_back(written.front());
    std::vector<int> earlier;
    for (const int buffer : needed) earlier.append_range(writers[buffer]);
    for (const int buffer : written) writers[buffer].push_back(i);

    std::ranges::sort(earlier, std::greater{});
    follows[i].resize(i);
    for (const int other : earlier) {
      if (follows[i][other]) continue;
      branches.prerequisites[i].push_back(other);
      follows[i][other] = true;
      for (int j = 0; j < other; ++j) follows[i][j] = follows[i][j] || follows[other][j];
    }
    for (int j = 0; j <= i; ++j) {
      if (j == i || !follows[i][j]) branches.last_concurrent[j] = i;
    }
  }
  return branches;
}

}  // namespace glowplug::gpu
