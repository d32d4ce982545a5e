#pragma once

#include <cstdlib>
#include <future>

#include "core/log.h"
#include "gpu/provider.h"
#include "unit/session/text_models.h"

namespace glowplug {

// Runs each test on the device that is its parameter.
class OnDevice : public testing::TestWithParam<Device> {
 protected:
  void SetUp() override {
    if (GetParam() == Device::kGpu && !gpu::report().problems.empty()) GTEST_SKIP() << "no GPU";
  }

  static Session load(const std::string& graph, Options options = {}) {
    options.device = GetParam();
    return load_text(graph, options);
  }
};

class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value) : name_(name) {
    if (const char* before = std::getenv(name)) before_ = before;
    setenv(name, value.c_str(), 1);
  }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable() { before_ ? setenv(name_, before_->c_str(), 1) : unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> before_;
};

inline std::string log_of(const std::function<void()>& action, LogLevel level = LogLevel::kInfo) {
  set_log_level(level);
  testing::internal::CaptureStderr();
  action();
  set_log_level(LogLevel::kWarning);
  return testing::internal::GetCapturedStderr();
}

inline void expect_error(const std::function<void()>& action, const std::string& words) {
  EXPECT_THAT(action, testing::ThrowsMessage<Error>(testing::HasSubstr(words)));
}

inline void on_threads(int count, const std::function<void(int)>& action) {
  std::vector<std::future<void>> threads;
  for (int i = 0; i < count; ++i) threads.push_back(std::async(std::launch::async, action, i));
  for (auto& thread : threads) thread.get();
}

inline constexpr const char* kDoubling = "g (float[n] x) => (float[n] y) { y = Add(x, x) }";

// Runs a model that doubles `x` on numbers that count up from `first`.
inline bool doubles(const Session& session, int count, int first = 1) {
  Numbers x;
  Numbers expected;
  for (int i = first; i < first + count; ++i) {
    x.push_back(i);
    expected.push_back(2 * i);
  }
  return numbers_in(session.run({{"x", floats(x)}})[0]) == expected;
}

}  // namespace glowplug
