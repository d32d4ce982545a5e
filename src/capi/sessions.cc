#include "capi/handles.h"
#include "core/log.h"

namespace glowplug::capi {
namespace {

Options to_options(const glowplug_option* entries, size_t count) {
  Options options;
  for (const auto& [key, value] : array_at(entries, count, "options")) {
    options.set(required(key, "an option's key"), required(value, "an option's value"));
  }
  return options;
}

}  // namespace

PortList::PortList(const std::vector<PortInfo>& infos) {
  for (const PortInfo& info : infos) {
    auto& shape = shapes.emplace_back();
    auto& names = axis_names.emplace_back();
    for (size_t axis = 0; info.shape && axis < info.shape->size(); ++axis) {
      const auto* size = std::get_if<int64_t>(&(*info.shape)[axis]);
      const auto* name = std::get_if<std::string>(&(*info.shape)[axis]);
      shape.push_back(size != nullptr ? *size : -1);
      names.push_back(name != nullptr ? name->c_str() : "");
    }
    ports.push_back({info.name.c_str(), info.type.c_str(), info.dtype ? static_cast<int32_t>(*info.dtype) : 0,
                     info.shape ? static_cast<int32_t>(shape.size()) : -1, shape.data(), names.data()});
  }
}

}  // namespace glowplug::capi

using namespace glowplug;
using namespace glowplug::capi;

const char* glowplug_version() { return GLOWPLUG_VERSION; }

glowplug_error* glowplug_set_log_level(int32_t level) {
  return guarded([&] {
    if (level < 0 || level > 4) fail(ErrorKind::kInvalidArgument, "the log level is {}, expected 0 to 4", level);
    set_log_level(static_cast<LogLevel>(level));
  });
}

glowplug_error* glowplug_session_from_file(const char* path, const glowplug_option* options, size_t option_count,
                                           glowplug_session** session) {
  return guarded([&] {
    *required(session, "session") = nullptr;
    *session = new glowplug_session{Session::from_file(required(path, "path"), to_options(options, option_count))};
  });
}

glowplug_error* glowplug_session_from_bytes(const void* model, size_t size, const glowplug_option* options,
                                            size_t option_count, glowplug_session** session) {
  return guarded([&] {
    *required(session, "session") = nullptr;
    std::string bytes(static_cast<const char*>(required(model, "model")), size);
    *session = new glowplug_session{Session::from_bytes(std::move(bytes), to_options(options, option_count))};
  });
}

void glowplug_session_free(glowplug_session* session) { delete session; }

const glowplug_port* glowplug_session_inputs(const glowplug_session* session, size_t* count) {
  return listed(session->inputs.ports, count);
}

const glowplug_port* glowplug_session_outputs(const glowplug_session* session, size_t* count) {
  return listed(session->outputs.ports, count);
}

const char* glowplug_session_device_name(const glowplug_session* session) { return session->device_name.c_str(); }

const char* glowplug_session_metadata(const glowplug_session* session, const char* key) {
  for (const auto& [name, value] : session->session.metadata().custom) {
    if (name == key) return value.c_str();
  }
  return nullptr;
}

int glowplug_session_is_on_gpu(const glowplug_session* session) { return session->session.device() == Device::kGpu; }
