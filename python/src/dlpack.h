#pragma once

#include "value.h"

namespace glowplug::python {

// Shares the memory of a DLPack capsule. A tensor that is not dense and aligned is copied, and is then read-only.
Value from_dlpack(nanobind::handle capsule);
// An object with __dlpack__ that shares the value's memory.
nanobind::object to_dlpack(const Value& value);

}  // namespace glowplug::python
