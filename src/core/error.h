#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace glowplug {

enum class ErrorKind {
  kInvalidModel,     // the file breaks ONNX's rules
  kUnsupported,      // valid, but beyond Glowplug
  kInvalidArgument,  // a caller's input or option
  kDevice,           // the driver, NVRTC or the card
  kInternal,         // a bug in Glowplug
};

class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const { return kind_; }
  // The same error, prefixed with the file, node or input that it concerns.
  Error within(const std::string& context) const { return {kind_, context + ": " + what()}; }

 private:
  ErrorKind kind_;
};

template <class... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(kind, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace glowplug
