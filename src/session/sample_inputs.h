#pragma once

#include <random>

#include "session/session.h"

namespace glowplug {

// Values that a model is likely to accept for this input, for timing and for stress tests.
Tensor sample_input(const PortInfo& input, const Extents& extents, std::mt19937_64& random);

}  // namespace glowplug
