#pragma once

#include <vector>

#include "ort_plugin/ort.h"
#include "session/options.h"

namespace glowplug::ort_plugin {

// The groups of nodes that Glowplug claims. No path leaves a group and comes back into it.
std::vector<std::vector<const OrtNode*>> choose_partitions(Ort::ConstGraph graph, const Options& options);

}  // namespace glowplug::ort_plugin
