#pragma once

#include <optional>
#include <string>

#include "nvrtc/library.h"

namespace glowplug::nvrtc {

// Changes with the messages, since a package may be upgraded under a process that is running.
inline constexpr const char* kProtocol = "1";

// One end of the socket between a process and its helper. Once the other end is gone, nothing more is received.
class Channel {
 public:
  explicit Channel(int socket) : socket_(socket) {}

  void send(const std::string& text) const;
  void send(const Request& request) const;
  std::optional<std::string> receive_text() const;
  std::optional<Request> receive_request() const;

 private:
  int socket_;
};

}  // namespace glowplug::nvrtc
