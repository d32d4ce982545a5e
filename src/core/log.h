#pragma once

#include <string_view>

namespace glowplug {

// The numbers are ONNX Runtime's severities.
enum class LogLevel { kVerbose = 0, kInfo = 1, kWarning = 2, kError = 3, kFatal = 4 };

void set_log_level(LogLevel level);  // kWarning at first
void log(LogLevel level, std::string_view message);

}  // namespace glowplug
