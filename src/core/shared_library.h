#pragma once

#include <dlfcn.h>
#include <link.h>

#include <filesystem>

#include "core/error.h"

// The name after CUDA's macros have added their version suffix.
#define GLOWPLUG_QUOTE(name) #name
#define GLOWPLUG_SYMBOL_NAME(name) GLOWPLUG_QUOTE(name)
// For tables of functions that are looked up at run time.
#define GLOWPLUG_DECLARE_FUNCTION(name) decltype(&::name) name = nullptr;
#define GLOWPLUG_FIND_FUNCTION(name) find_function(library, GLOWPLUG_SYMBOL_NAME(name), table.name);

namespace glowplug {

template <class Function>
void find_function(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  if (function == nullptr)
    fail(ErrorKind::kDevice, "{} is missing: Glowplug needs CUDA 12.0 or later (driver 525)", name);
}

// The shared library or program that the code at this address came from.
inline std::filesystem::path file_holding(const void* address) {
  Dl_info info;
  link_map* module = nullptr;
  dladdr1(address, &info, reinterpret_cast<void**>(&module), RTLD_DL_LINKMAP);
  std::error_code unreadable;
  return *module->l_name != '\0' ? module->l_name : std::filesystem::read_symlink("/proc/self/exe", unreadable);
}

}  // namespace glowplug
