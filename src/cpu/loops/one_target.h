#pragma once

// Comes first in a file whose loops exist only for GLOWPLUG_TARGET. The file must check for it before they run.
#undef HWY_DISABLED_TARGETS
#define HWY_COMPILE_ONLY_STATIC
#define HWY_BASELINE_TARGETS GLOWPLUG_TARGET

#include <hwy/highway.h>

#include "cpu/loops/targets.h"
