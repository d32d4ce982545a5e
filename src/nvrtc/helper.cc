#include "nvrtc/helper.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "core/shared_library.h"
#include "nvrtc/channel.h"

namespace glowplug::nvrtc {

// It lies with the libraries that Glowplug brings, and these are their folders as each front end sees them.
const std::filesystem::path& Helper::installed_program() {
  static const std::filesystem::path found = [] {
    const std::filesystem::path own = file_holding(reinterpret_cast<const void*>(&installed_program)).parent_path();
    for (const char* folder : {"lib", "../lib", "glowplug", "."}) {
      std::filesystem::path program = own / folder / "glowplug-nvrtc";
      if (program.is_absolute() && access(program.c_str(), X_OK) == 0) return program;
    }
    return std::filesystem::path();
  }();
  return found;
}

Helper::Helper(const Library& library, const std::filesystem::path& program) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
  socket_ = ends[0];
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  std::array<std::string, 4> words = {program, kProtocol, library.file(), library.version()};
  const std::array<char*, 5> arguments = {words[0].data(), words[1].data(), words[2].data(), words[3].data(), nullptr};
  if (posix_spawn(&process_, arguments[0], &actions, nullptr, arguments.data(), environ) != 0) process_ = 0;
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
}

Helper::~Helper() {
  if (socket_ < 0) return;
  shutdown(socket_, SHUT_RDWR);  // a fork may have copied the socket, so closing it would not be enough
  close(socket_);
  if (process_ != 0) TEMP_FAILURE_RETRY(waitpid(process_, nullptr, 0));
}

std::optional<std::string> Helper::compile(const Request& request) const {
  if (process_ == 0) return {};
  const Channel channel(socket_);
  channel.send(request);
  return channel.receive_text();
}

}  // namespace glowplug::nvrtc
