#pragma once

#include <cstddef>
#include <cstdint>

namespace glowplug {

uint64_t hash_bytes(const void* data, size_t size, uint64_t seed = 0);
inline uint64_t hash_combine(uint64_t seed, uint64_t value) { return hash_bytes(&value, sizeof value, seed); }

}  // namespace glowplug
