#pragma once

#include <vector>

#include "cli/commands.h"

namespace glowplug::cli {

struct TimedCalls {
  std::vector<double> milliseconds;  // sorted
  double per_second = 0;
};

// Lets the session finish tuning, warms up, and then times calls on as many threads as the settings ask for.
TimedCalls time_calls(const Session& session, const Feeds& feeds, const BenchSettings& settings, int device_id);

}  // namespace glowplug::cli
