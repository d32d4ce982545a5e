#pragma once

#include <nanobind/nanobind.h>

namespace glowplug::python {

// What the suite and the stress test need besides a session.
void bind_tools(nanobind::module_& module);

}  // namespace glowplug::python
