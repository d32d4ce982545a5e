#pragma once

#include <gtest/gtest.h>

#include "gpu/provider.h"

namespace glowplug::gpu {

// Skips the test, with the cause, where there is no usable GPU.
class OnCard : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!machine().problems.empty()) GTEST_SKIP() << machine().problems.front();
  }

  static const Report& machine() {
    static const Report found = report();
    return found;
  }
  static bool card_can_run(const std::string& arch) {
    const auto number = [](const std::string& name) { return std::stoi(name.substr(3)); };
    return arch.empty() || number(arch) <= number(machine().cards.front().arch);
  }
};

}  // namespace glowplug::gpu
