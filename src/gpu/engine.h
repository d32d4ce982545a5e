#pragma once

#include "gpu/selection.h"
#include "provider/provider.h"

namespace glowplug::gpu {

// With no card, the engine can only describe itself. With a selection, it can be tuned later.
std::unique_ptr<Engine> make_engine(const Card* card, Program program, std::optional<Selection> selection);

}  // namespace glowplug::gpu
