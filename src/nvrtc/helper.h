#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>

#include "nvrtc/library.h"

namespace glowplug::nvrtc {

// A process that compiles with the same NVRTC as this one, for as long as this object lives.
class Helper {
 public:
  explicit Helper(const Library& library, const std::filesystem::path& program = installed_program());
  ~Helper();
  Helper(const Helper&) = delete;
  Helper& operator=(const Helper&) = delete;

  // Empty if the process could not start or has ended. A source that does not compile ends it.
  std::optional<std::string> compile(const Request& request) const;

 private:
  static const std::filesystem::path& installed_program();

  int socket_ = -1;
  pid_t process_ = 0;
};

}  // namespace glowplug::nvrtc
