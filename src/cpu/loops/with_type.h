#pragma once

#include "core/dtype.h"

namespace glowplug::cpu {

// Calls `visit` with a zero of the C++ type that holds a working type.
template <class Visit>
void with_working_type(DType type, const Visit& visit) {
  switch (type) {
    case DType::kFloat32: return visit(float{});
    case DType::kFloat64: return visit(double{});
    case DType::kInt32: return visit(int32_t{});
    case DType::kInt64: return visit(int64_t{});
    case DType::kUint64: return visit(uint64_t{});
    default: return visit(uint8_t{});
  }
}

}  // namespace glowplug::cpu
