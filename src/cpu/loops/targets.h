#pragma once

#include <cstdint>

namespace glowplug::cpu {

// Asks the processor which of Highway's targets it has, which is slow in a virtual machine. Each provider does it once.
void detect_targets();
bool has_any_target(int64_t targets);

}  // namespace glowplug::cpu
