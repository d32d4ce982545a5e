#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#include "arrays.h"
#include "core/error.h"
#include "core/log.h"
#include "gpu/provider.h"
#include "sessions.h"
#include "tools.h"

namespace glowplug::python {
namespace {

namespace nb = nanobind;

const char* class_name(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::kInvalidModel: return "InvalidModel";
    case ErrorKind::kUnsupported: return "Unsupported";
    case ErrorKind::kInvalidArgument: return "InvalidArgument";
    case ErrorKind::kDevice: return "DeviceError";
    case ErrorKind::kInternal: break;
  }
  return "InternalError";
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object type = nb::module_::import_("glowplug.errors").attr(class_name(error.kind()));
    const nb::object message = nb::bytes(error.what()).attr("decode")("utf-8", "replace");
    PyErr_SetObject(type.ptr(), message.ptr());
  }
}

}  // namespace
}  // namespace glowplug::python

NB_MODULE(_core, module) {
  using namespace glowplug;
  using namespace glowplug::python;
  import_numpy();
  nb::set_leak_warnings(false);  // a session that a daemon thread holds at exit is no fault
  nb::register_exception_translator(translate);
  module.attr("version") = GLOWPLUG_VERSION;

  bind_value(module);
  bind_session(module);
  bind_tools(module);
  module.def("gpu_is_installed", &gpu::is_installed, nb::call_guard<nb::gil_scoped_release>());
  module.def("add_nvrtc_directory", &gpu::add_nvrtc_directory);
  module.def("set_log_level", [](int level) { set_log_level(static_cast<LogLevel>(level)); });
}
