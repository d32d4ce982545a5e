#pragma once

#include <memory>
#include <string>

#include "provider/provider.h"

namespace glowplug::cpu {

struct Settings {
  int threads = 0;  // 0: one for each core that the process may use
};

std::unique_ptr<Provider> make_provider(const Settings& settings);

struct Report {
  std::string processor;
  std::string instruction_set;  // the Highway target in use
  int cores = 0;
};
Report report();

}  // namespace glowplug::cpu
