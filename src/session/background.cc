#include "session/background.h"

#include <sys/resource.h>
#include <unistd.h>

#include <cstdlib>
#include <shared_mutex>
#include <utility>

#include "core/fork.h"

namespace glowplug::session {
namespace {

// Keeps the exit of the process from destroying NVRTC under a job, if a session is still alive then.
struct ExitGate {
  std::shared_mutex jobs;
  std::stop_source closing;
  int generation = fork_generation();

  static ExitGate& instance() {
    static ExitGate* const gate = [] {
      std::atexit([] { instance().close(); });
      return new ExitGate;
    }();
    return *gate;
  }

  void close() {
    if (generation != fork_generation()) return;  // the jobs stayed with the parent
    closing.request_stop();
    const std::scoped_lock lock(jobs);
  }
};

}  // namespace

bool Background::try_start(std::function<void(const std::stop_token&)> job) {
  const std::scoped_lock lock(mutex_);
  if (is_busy_.exchange(true)) return false;
  // The job, with all that it holds, ends inside the gate.
  running_ = std::async(std::launch::async, [this, &gate = ExitGate::instance(), waiting = std::move(job)]() mutable {
    constexpr int kNiceness = 10;
    setpriority(PRIO_PROCESS, gettid(), kNiceness);
    const std::shared_lock inside(gate.jobs);
    const std::stop_callback at_exit(gate.closing.get_token(), [this] { stop_.request_stop(); });
    if (!stop_.stop_requested()) std::exchange(waiting, nullptr)(stop_.get_token());
    is_busy_ = false;
  });
  return true;
}

}  // namespace glowplug::session
