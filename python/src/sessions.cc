#include "sessions.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <atomic>
#include <chrono>

#include "arrays.h"
#include "core/error.h"
#include "session/ort_providers.h"

namespace glowplug::python {
namespace {

namespace nb = nanobind;
using Settings = std::map<std::string, std::string>;
using Providers = std::vector<std::pair<std::string, Settings>>;

struct OpenSession {
  Session session;
  int device_id;
};

struct RunControl {
  std::atomic<bool> terminate = false;
};

// Ends a run that is told to terminate, and lets signal handlers run during a long one. It needs no GIL.
class Watch {
 public:
  explicit Watch(const RunControl* control) : control_(control) {}

  void operator()() {
    if (control_ != nullptr && control_->terminate) raise_terminated();
    if (++calls_ == 1) return;  // most models are one segment, and need not pay for the clock
    const auto now = std::chrono::steady_clock::now();
    if (calls_ == 2) checked_ = now;
    if (now - checked_ < std::chrono::milliseconds(50)) return;
    checked_ = now;
    if (gettid() != getpid()) return;  // only the main thread runs handlers
    const nb::gil_scoped_acquire locked;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  }

 private:
  [[noreturn]] static void raise_terminated() {
    const nb::gil_scoped_acquire locked;
    PyErr_SetString(nb::module_::import_("glowplug.errors").attr("Terminated").ptr(),
                    "the run ended because RunOptions.terminate is set");
    throw nb::python_error();
  }

  const RunControl* control_;
  uint64_t calls_ = 0;
  std::chrono::steady_clock::time_point checked_;
};

Options to_options(const Settings& entries, const Providers& providers) {
  Options options;
  for (const auto& [key, value] : entries) apply_session_entry(options, key, value);
  std::vector<ProviderRequest> requests;
  for (const auto& [name, settings] : providers) requests.push_back({name, settings});
  apply_providers(options, requests);
  return options;
}

OpenSession from_file(const std::filesystem::path& path, const Settings& entries, const Providers& providers) {
  const Options options = to_options(entries, providers);
  const nb::gil_scoped_release unlocked;
  return {Session::from_file(path, options), options.device_id};
}

OpenSession from_bytes(const nb::bytes& model, const Settings& entries, const Providers& providers) {
  const Options options = to_options(entries, providers);
  std::string copy(model.c_str(), model.size());
  const nb::gil_scoped_release unlocked;
  return {Session::from_bytes(std::move(copy), options), options.device_id};
}

std::vector<std::string> to_names(nb::handle names) {
  std::vector<std::string> result;
  if (names.is_none()) return result;
  if (nb::isinstance<nb::str>(names)) {
    fail(ErrorKind::kInvalidArgument, "output_names must be a list, as in [{}]", nb::repr(names).c_str());
  }
  for (const nb::handle name : names) {
    if (!nb::try_cast(name, result.emplace_back())) {
      fail(ErrorKind::kInvalidArgument, "the name of an output must be a str, got {}", nb::inst_name(name).c_str());
    }
  }
  return result;
}

const RunControl* to_control(nb::handle options) {
  const RunControl* control = nullptr;
  if (!options.is_none() && !nb::try_cast(options, control)) {
    fail(ErrorKind::kInvalidArgument, "run_options must be a glowplug.RunOptions, got {}",
         nb::inst_name(options).c_str());
  }
  return control;
}

// Gives what `action` makes of the feeds, without the GIL.
template <class Action>
auto with_feeds(const OpenSession& open, nb::handle values, const Action& action) {
  const BorrowedFeeds borrowed(values, open.session.inputs(), open.device_id);
  const nb::gil_scoped_release unlocked;
  borrowed.await();
  return action(borrowed.feeds());
}

nb::list run(const OpenSession& open, nb::handle output_names, nb::handle values, nb::handle options) {
  const std::vector<std::string> names = to_names(output_names);
  Watch watch(to_control(options));
  nb::list results;
  for (Datum& output :
       with_feeds(open, values, [&](const Feeds& feeds) { return open.session.run(feeds, names, std::ref(watch)); })) {
    results.append(to_python(std::move(output)));
  }
  return results;
}

// A buffer, or else the card to allocate on, or none for the host.
using Target = std::variant<std::monostate, int, Value>;

Destination to_destination(const std::string& name, const Target& target, int device_id) {
  const auto* buffer = std::get_if<Value>(&target);
  const int* card = buffer != nullptr && buffer->is_on_device() ? &buffer->device_id : std::get_if<int>(&target);
  Destination destination{name, card != nullptr ? Memory::kDevice : Memory::kHost};
  try {
    if (card != nullptr) check_card(*card, device_id);
    if (buffer == nullptr) return destination;
    if (!buffer->is_writable) fail(ErrorKind::kInvalidArgument, "its buffer is read-only, or not dense");
    destination.buffer = [buffer, tensor = buffer->tensor()](DType, const Extents&) {
      buffer->await();
      return tensor;
    };
  } catch (const Error& error) {
    throw error.within(fmt::format("output '{}'", name));
  }
  return destination;
}

std::vector<Value> run_to(const OpenSession& open, const std::vector<std::pair<std::string, Target>>& targets,
                          nb::handle values, nb::handle options) {
  std::vector<Destination> destinations;
  for (const auto& [name, target] : targets) destinations.push_back(to_destination(name, target, open.device_id));
  Watch watch(to_control(options));
  std::vector<Value> results;
  for (Datum& output : with_feeds(open, values, [&](const Feeds& feeds) {
         return open.session.run_to(feeds, destinations, std::ref(watch));
       })) {
    results.push_back({std::move(output), open.device_id});
  }
  return results;
}

std::vector<EngineTiming> profile(const OpenSession& open, nb::handle values) {
  return with_feeds(open, values, [&](const Feeds& feeds) { return open.session.profile(feeds); });
}

// The devices of the nodes, and of the engines that `profile` gives.
std::pair<std::vector<std::string>, std::vector<std::string>> placement(const OpenSession& open, nb::handle values) {
  const Explanation ran = with_feeds(open, values, [&](const Feeds& feeds) { return open.session.explain(feeds); });
  std::pair<std::vector<std::string>, std::vector<std::string>> devices;
  for (const Explanation::Placement& node : ran.nodes) devices.first.push_back(node.device);
  for (const Explanation::Segment& segment : ran.segments) devices.second.push_back(segment.device);
  return devices;
}

void warm_up(const OpenSession& open, nb::handle values) {
  with_feeds(open, values, [&](const Feeds& feeds) { open.session.warm_up(feeds); });
}

std::map<std::string, uint64_t> counters(const OpenSession& open) {
  const Counters now = open.session.counters();
  return {{"compiles", now.compiles},
          {"specializations", now.specializations},
          {"kernels_compiled", now.kernels_compiled},
          {"cache_hits", now.cache_hits},
          {"fallbacks", now.fallbacks},
          {"widenings", now.widenings},
          {"device_bytes", now.device_bytes}};
}

std::vector<std::pair<std::string, std::string>> nodes_of(const KernelTiming& timing) {
  std::vector<std::pair<std::string, std::string>> nodes;
  for (const auto& origin : timing.kernel.origins) nodes.emplace_back(origin->op_type, origin->name);
  return nodes;
}

}  // namespace

void bind_session(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<PortInfo>(module, "Port")
      .def_ro("name", &PortInfo::name)
      .def_ro("type", &PortInfo::type)
      .def_ro("shape", &PortInfo::shape);

  nb::class_<Metadata>(module, "ModelMetadata")
      .def_ro("producer_name", &Metadata::producer_name)
      .def_ro("graph_name", &Metadata::graph_name)
      .def_ro("domain", &Metadata::domain)
      .def_ro("description", &Metadata::description)
      .def_ro("graph_description", &Metadata::graph_description)
      .def_ro("version", &Metadata::version)
      .def_ro("custom_metadata_map", &Metadata::custom);

  nb::class_<KernelTiming>(module, "KernelTiming")
      .def_ro("microseconds", &KernelTiming::microseconds)
      .def_ro("flops", &KernelTiming::flops)
      .def_ro("bytes", &KernelTiming::bytes)
      .def_prop_ro("summary", [](const KernelTiming& timing) { return timing.kernel.summary; })
      .def_prop_ro("nodes", &nodes_of);
  nb::class_<EngineTiming>(module, "EngineTiming")
      .def_ro("microseconds", &EngineTiming::microseconds)
      .def_ro("kernels", &EngineTiming::kernels, nb::rv_policy::copy);

  nb::class_<RunControl>(module, "RunControl")
      .def(nb::init())
      .def_prop_rw(
          "terminate", [](const RunControl& control) { return control.terminate.load(); },
          [](RunControl& control, bool value) { control.terminate = value; });

  nb::class_<OpenSession>(module, "Session")
      .def_static("from_file", &from_file)
      .def_static("from_bytes", &from_bytes)
      .def_prop_ro("inputs", [](const OpenSession& open) { return open.session.inputs(); })
      .def_prop_ro("outputs", [](const OpenSession& open) { return open.session.outputs(); })
      .def_prop_ro("overridable_initializers",
                   [](const OpenSession& open) { return open.session.overridable_initializers(); })
      .def_prop_ro("metadata", [](const OpenSession& open) { return open.session.metadata(); })
      .def_prop_ro("on_gpu", [](const OpenSession& open) { return open.session.device() == Device::kGpu; })
      .def_ro("device_id", &OpenSession::device_id)
      .def_prop_ro("device_name", [](const OpenSession& open) { return open.session.device_name(); })
      .def("run", &run, "output_names"_a.none(), "values"_a, "options"_a.none())
      .def("run_to", &run_to, "targets"_a, "values"_a, "options"_a.none())
      .def("profile", &profile)
      .def("placement", &placement)
      .def("warm_up", &warm_up)
      .def(
          "trim", [](const OpenSession& open) { open.session.trim(); }, nb::call_guard<nb::gil_scoped_release>())
      .def("counters", &counters);
}

}  // namespace glowplug::python
