#include "nvrtc/channel.h"

#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>

namespace glowplug::nvrtc {
namespace {

template <class Byte, class Move>
bool move_all(Move move, int socket, Byte* bytes, size_t count) {
  for (size_t done = 0; done < count;) {
    const ssize_t moved = TEMP_FAILURE_RETRY(move(socket, bytes + done, count - done, MSG_NOSIGNAL));
    if (moved <= 0) return false;
    done += moved;
  }
  return true;
}

template <class Value>
void send_value(int socket, const Value& value) {
  move_all(::send, socket, reinterpret_cast<const char*>(&value), sizeof value);
}

template <class Value>
bool receive_value(int socket, Value& value) {
  return move_all(::recv, socket, reinterpret_cast<char*>(&value), sizeof value);
}

struct RequestHead {
  uint64_t flags;
  uint64_t headers;
  uint64_t wants_ptx;
};

}  // namespace

void Channel::send(const std::string& text) const {
  send_value(socket_, uint64_t{text.size()});
  move_all(::send, socket_, text.data(), text.size());
}

void Channel::send(const Request& request) const {
  send_value(socket_, RequestHead{request.flags.size(), request.header_names.size(), request.wants_ptx ? 1U : 0U});
  for (const auto* list : {&request.flags, &request.header_names, &request.header_texts}) {
    for (const std::string& text : *list) send(text);
  }
  send(request.source);
}

std::optional<std::string> Channel::receive_text() const {
  uint64_t size = 0;
  if (!receive_value(socket_, size)) return {};
  std::string text(size, '\0');
  if (!move_all(::recv, socket_, text.data(), size)) return {};
  return text;
}

std::optional<Request> Channel::receive_request() const {
  RequestHead head{};
  if (!receive_value(socket_, head)) return {};
  Request request{.wants_ptx = head.wants_ptx != 0};
  request.flags.resize(head.flags);
  request.header_names.resize(head.headers);
  request.header_texts.resize(head.headers);
  for (auto* list : {&request.flags, &request.header_names, &request.header_texts}) {
    for (std::string& text : *list) text = receive_text().value_or("");
  }
  std::optional<std::string> source = receive_text();
  if (!source) return {};
  request.source = std::move(*source);
  return request;
}

}  // namespace glowplug::nvrtc
