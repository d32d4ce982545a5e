#pragma once

#include "ort_plugin/ort.h"
#include "session/options.h"

namespace glowplug::ort_plugin {

// The provider's options, for the session that runs one partition. Its profiles name just that partition's inputs.
Options options_for_partition(Options options, Ort::ConstNode fused);

}  // namespace glowplug::ort_plugin
