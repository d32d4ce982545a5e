#pragma once

#include "core/dtype.h"
#include "ir/primitives.h"

namespace glowplug::cpu {

// Combines each update into the element at its position, one after another. For a working type other than bool.
void combine_at(DType type, ir::Combine combine, std::byte* elements, const int64_t* positions,
                const std::byte* updates, int64_t count);

}  // namespace glowplug::cpu
