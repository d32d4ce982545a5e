#pragma once

#include <array>
#include <csignal>
#include <string>

namespace glowplug::emulator {

// Prints the problem, and the lines of the module's source that are on the stack. Then aborts.
[[noreturn]] void crash(const std::string& module, const std::string& problem);

// For its lifetime, takes the signals that a faulty kernel raises.
class CrashHandler {
 public:
  explicit CrashHandler(void (*handler)(int));
  ~CrashHandler();
  CrashHandler(const CrashHandler&) = delete;
  CrashHandler& operator=(const CrashHandler&) = delete;

 private:
  static constexpr std::array kSignals = {SIGSEGV, SIGILL, SIGFPE};
  std::array<struct sigaction, kSignals.size()> previous_{};
};

}  // namespace glowplug::emulator
