#include "emulator/crash_report.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <span>

#include "emulator/process.h"

namespace glowplug::emulator {

void crash(const std::string& module, const std::string& problem) {
  std::fprintf(stderr, "emulator: %s\nThe kernel is %s, with its source beside it.\n", problem.c_str(), module.c_str());
  std::vector<std::string> command = {"addr2line", "--inlines", "--basenames", "--exe", module};
  const size_t without_addresses = command.size();
  std::array<void*, 64> frames{};
  for (void* frame : std::span(frames).first(backtrace(frames.data(), frames.size()))) {
    Dl_info place;
    if (dladdr(frame, &place) == 0 || place.dli_fname != module) continue;
    // A frame holds the address after its call.
    std::array<char, 32> offset{};
    std::snprintf(offset.data(), offset.size(), "%tx",
                  static_cast<char*>(frame) - static_cast<char*>(place.dli_fbase) - 1);
    command.emplace_back(offset.data());
  }
  if (command.size() > without_addresses) run_process(command, STDERR_FILENO);
  std::abort();
}

CrashHandler::CrashHandler(void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &action, &previous_[i]);
}

CrashHandler::~CrashHandler() {
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &previous_[i], nullptr);
}

}  // namespace glowplug::emulator
