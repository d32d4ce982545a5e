#include "ir/graph.h"

#include <algorithm>

namespace glowplug::ir {

void merge_origins(Origins& origins, const Origins& more) {
  for (const auto& origin : more) {
    if (!std::ranges::contains(origins, origin)) origins.push_back(origin);
  }
}

}  // namespace glowplug::ir
