#pragma once

#include "gpu/program.h"
#include "provider/provider.h"

namespace glowplug::gpu {

// With no card, the engine can only describe itself.
std::unique_ptr<Engine> make_engine(const Card* card, Program program);

}  // namespace glowplug::gpu
