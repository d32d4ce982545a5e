#pragma once

#include <nanobind/nanobind.h>

namespace glowplug::python {

void bind_session(nanobind::module_& module);

}  // namespace glowplug::python
