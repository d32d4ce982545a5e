#pragma once

#include <cstddef>

namespace glowplug::emulator {

// Every float type reads this byte, repeated, as NaN.
constexpr int kPoison = 0xff;

// Memory that ends, up to its alignment, at pages that fault, with more of them in front. Null if there is none.
char* allocate_guarded(size_t bytes, size_t alignment);
void free_guarded(char* memory, size_t bytes);
void set_accessible(char* memory, size_t bytes, bool accessible);

}  // namespace glowplug::emulator
