#pragma once

#include <glowplug/glowplug.h>

#include <deque>
#include <string>
#include <vector>

#include "core/error.h"
#include "session/session.h"

struct glowplug_error {
  int32_t code;
  std::string message;
};

namespace glowplug::capi {

// Ports as C sees them. They point into the list that they are made from.
struct PortList {
  explicit PortList(const std::vector<PortInfo>& infos);

  std::vector<glowplug_port> ports;
  std::deque<std::vector<int64_t>> shapes;
  std::deque<std::vector<const char*>> axis_names;
};

struct Stopped {};

// Call it in a handler.
glowplug_error* current_error() noexcept;

template <class Action>
glowplug_error* guarded(const Action& action) noexcept {
  try {
    action();
    return nullptr;
  } catch (...) {
    return current_error();
  }
}

template <class T>
T* required(T* pointer, std::string_view name) {
  if (pointer == nullptr) fail(ErrorKind::kInvalidArgument, "{} is NULL", name);
  return pointer;
}

template <class T>
std::span<const T> array_at(const T* first, size_t count, std::string_view name) {
  return {count == 0 ? first : required(first, name), count};
}

template <class T>
const T* listed(const std::vector<T>& items, size_t* count) {
  *count = items.size();
  return items.data();
}

}  // namespace glowplug::capi

struct glowplug_session {
  glowplug::Session session;
  glowplug::capi::PortList inputs{session.inputs()};
  glowplug::capi::PortList outputs{session.outputs()};
  std::string device_name = session.device_name();
};
