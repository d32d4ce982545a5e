#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "core/error.h"
#include "core/log.h"
#include "gpu/provider.h"

namespace glowplug::python {
namespace {

namespace nb = nanobind;
using Settings = std::map<std::string, std::string>;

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

Options to_options(const Settings& settings) {
  Options options;
  for (const auto& [key, value] : settings) options.set(key, value);
  return options;
}

Session from_file(const std::filesystem::path& path, const Settings& settings) {
  const nb::gil_scoped_release unlocked;
  return Session::from_file(path, to_options(settings));
}

Session from_bytes(const nb::bytes& model, const Settings& settings) {
  std::string copy(model.c_str(), model.size());
  const nb::gil_scoped_release unlocked;
  return Session::from_bytes(std::move(copy), to_options(settings));
}

nb::list run(const Session& session, const std::vector<std::string>& output_names, const nb::dict& values) {
  const BorrowedFeeds borrowed(values, session.inputs());
  std::vector<Datum> outputs;
  {
    const nb::gil_scoped_release unlocked;
    outputs = session.run(borrowed.feeds(), output_names);
  }
  nb::list results;
  for (Datum& output : outputs) results.append(to_python(std::move(output)));
  return results;
}

double engine_seconds(const Session& session, const nb::dict& values) {
  const BorrowedFeeds borrowed(values, session.inputs());
  const nb::gil_scoped_release unlocked;
  double microseconds = 0;
  for (const EngineTiming& engine : session.profile(borrowed.feeds())) microseconds += engine.microseconds;
  return microseconds / 1e6;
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

  nb::class_<PortInfo>(module, "Port")
      .def_ro("name", &PortInfo::name)
      .def_ro("type", &PortInfo::type)
      .def_ro("shape", &PortInfo::shape);

  nb::class_<Session>(module, "Session")
      .def_static("from_file", &from_file)
      .def_static("from_bytes", &from_bytes)
      .def_prop_ro("inputs", &Session::inputs, nb::rv_policy::copy)
      .def_prop_ro("outputs", &Session::outputs, nb::rv_policy::copy)
      .def_prop_ro("on_gpu", [](const Session& session) { return session.device() == Device::kGpu; })
      .def_prop_ro("device_name", &Session::device_name)
      .def("run", &run)
      .def("engine_seconds", &engine_seconds);

  module.def(
      "gpu_problems", [] { return gpu::report().problems; }, nb::call_guard<nb::gil_scoped_release>());
  module.def("add_nvrtc_directory", &gpu::add_nvrtc_directory);
  module.def("set_log_level", [](int level) { set_log_level(static_cast<LogLevel>(level)); });
}
