#pragma once

#include <atomic>

#include "core/error.h"
#include "core/fork.h"

namespace glowplug::session {

// A fork copies a session, but neither its threads nor its CUDA context. This decides whether the copy can be used.
class ForkGuard {
 public:
  // Lives as long as a call, which may hold locks.
  class Entry {
   public:
    explicit Entry(ForkGuard& guard) : guard_(guard) {
      if (guard.user_ != fork_generation()) guard.adopt();
      ++guard.calls_;
    }
    ~Entry() { --guard_.calls_; }
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;

   private:
    ForkGuard& guard_;
  };

  explicit ForkGuard(bool uses_gpu) : uses_gpu_(uses_gpu) {}
  // If so, the session must not be destroyed: that would wait for threads that do not exist.
  bool is_inherited() const { return maker_ != fork_generation(); }

 private:
  void adopt() {
    // Another thread of the child may have adopted it just now, and made these calls.
    if (uses_gpu_ || (calls_ != 0 && user_ != fork_generation())) {
      fail(ErrorKind::kDevice, "this session was {} when the process forked: make a new one after the fork{}",
           uses_gpu_ ? "on the GPU" : "running", uses_gpu_ ? ", and none before it" : "");
    }
    user_ = fork_generation();
  }

  bool uses_gpu_;
  int maker_ = fork_generation();
  std::atomic<int> user_ = maker_;
  std::atomic<int> calls_ = 0;
};

}  // namespace glowplug::session
