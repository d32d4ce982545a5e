// glowplug-nvrtc PROTOCOL LIBRARY VERSION: the process behind a Helper. Its standard input is the socket.
#include <unistd.h>

#include <cstdlib>
#include <string_view>

#include "nvrtc/channel.h"

int main(int count, char** arguments) try {
  using namespace glowplug::nvrtc;
  if (count != 4 || std::string_view(arguments[1]) != kProtocol) return EXIT_FAILURE;
  const std::optional<Library> library = Library::load(arguments[2]);
  if (!library || library->version() != arguments[3]) return EXIT_FAILURE;
  const Channel channel(STDIN_FILENO);
  while (const std::optional<Request> request = channel.receive_request()) channel.send(library->compile(*request));
  std::_Exit(EXIT_SUCCESS);  // the caller is waiting, and NVRTC's destructors are slow
} catch (const std::exception&) {
  return EXIT_FAILURE;  // the caller compiles the source itself, and so learns why
}
