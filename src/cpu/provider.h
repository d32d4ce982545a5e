#pragma once

#include <memory>
#include <string>

#include "core/precision.h"
#include "provider/provider.h"

namespace glowplug::cpu {

struct Settings {
  int threads = 0;  // 0: one for each core that the process may use
  Precision precision = Precision::kFp32;
  bool always_bands = false;  // for tests: runs regions a line at a time wherever it can, and not only where that pays
};

std::unique_ptr<Provider> make_provider(const Settings& settings);

// Any other precision is computed as fp32.
bool computes_in(Precision precision);

struct Report {
  std::string processor;
  std::string instruction_set;  // the Highway target in use
  int cores = 0;
};
Report report();

}  // namespace glowplug::cpu
