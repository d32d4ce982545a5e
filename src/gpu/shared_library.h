#pragma once

#include <dlfcn.h>

#include "core/error.h"

// The name after CUDA's macros have added their version suffix.
#define GLOWPLUG_QUOTE(name) #name
#define GLOWPLUG_SYMBOL_NAME(name) GLOWPLUG_QUOTE(name)
// For tables of functions that are looked up at run time.
#define GLOWPLUG_DECLARE_FUNCTION(name) decltype(&::name) name = nullptr;
#define GLOWPLUG_FIND_FUNCTION(name) find_function(library, GLOWPLUG_SYMBOL_NAME(name), table.name);

namespace glowplug::gpu {

template <class Function>
void find_function(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  if (function == nullptr)
    fail(ErrorKind::kDevice, "{} is missing: Glowplug needs CUDA 12.0 or later (driver 525)", name);
}

}  // namespace glowplug::gpu
