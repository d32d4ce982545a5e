#pragma once

namespace glowplug {

// Grows by one in the child of each fork that comes after the first call.
int fork_generation();

}  // namespace glowplug
