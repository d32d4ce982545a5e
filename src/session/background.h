#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <mutex>
#include <stop_token>

namespace glowplug::session {

// Runs one job at a time, at a low priority. The destructor asks it to stop and waits, as does the process's exit.
class Background {
 public:
  Background() = default;
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;
  ~Background() { stop_.request_stop(); }

  bool is_busy() const { return is_busy_; }
  // False if a job is still running. The job must not throw.
  bool try_start(std::function<void(const std::stop_token&)> job);

 private:
  std::mutex mutex_;
  std::atomic<bool> is_busy_ = false;
  std::stop_source stop_;
  std::future<void> running_;
};

}  // namespace glowplug::session
