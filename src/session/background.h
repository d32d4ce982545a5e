#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <mutex>

namespace glowplug::session {

// Runs one job at a time, at a low priority. The destructor waits for it, and so does the exit of the process.
class Background {
 public:
  bool is_busy() const { return is_busy_; }
  // False if a job is still running. The job must not throw.
  bool try_start(std::function<void()> job);

 private:
  std::mutex mutex_;
  std::atomic<bool> is_busy_ = false;
  std::future<void> running_;
};

}  // namespace glowplug::session
