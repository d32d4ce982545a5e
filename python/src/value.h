#pragma once

#include <nanobind/nanobind.h>

#include "core/datum.h"

namespace glowplug::python {

// What an OrtValue holds.
struct Value {
  Datum datum;
  int device_id = 0;
  bool is_writable = true;

  const Tensor& tensor() const;  // throws if it holds something else
  bool is_on_device() const;
  // Lets other libraries finish their work on it.
  void await() const;
};

// An owner that any thread may drop.
std::shared_ptr<const void> keep_alive(nanobind::object object);

void bind_value(nanobind::module_& module);

}  // namespace glowplug::python
