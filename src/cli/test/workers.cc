#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstring>
#include <list>
#include <system_error>

#include "cli/test/test.h"
#include "core/error.h"

namespace glowplug::cli {
namespace {

using Clock = std::chrono::steady_clock;
using Work = std::function<Verdict(size_t)>;

// A verdict travels as one packet: its two flags, and then the message.
constexpr size_t kLongestPacket = 16384;

int checked(int result, const char* action) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), action);
  return result;
}

[[noreturn]] void serve(int socket, const Work& work) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (size_t job = 0; recv(socket, &job, sizeof job, 0) == sizeof job;) {
    const Verdict verdict = work(job);
    const std::string packet = std::string{verdict.passed, verdict.spoils_process} + verdict.message;
    send(socket, packet.data(), std::min(packet.size(), kLongestPacket), MSG_NOSIGNAL);
  }
  _exit(0);
}

// Forked from a process that has no threads and no CUDA context.
class Worker {
 public:
  explicit Worker(const Work& work) {
    std::array<int, 2> sockets{};
    checked(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets.data()), "cannot connect to a worker");
    std::fflush(nullptr);
    process_ = checked(fork(), "cannot start a worker");
    if (process_ == 0) serve(sockets[1], work);
    close(sockets[1]);
    socket_ = sockets[0];
  }
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() {
    if (process_ != 0) stop();
    close(socket_);
  }

  int socket() const { return socket_; }
  size_t job() const { return job_; }
  double seconds() const { return std::chrono::duration<double>(Clock::now() - began_).count(); }

  void begin(size_t job) {
    job_ = job;
    began_ = Clock::now();
    send(socket_, &job, sizeof job, MSG_NOSIGNAL);
  }

  // Nothing while the job is still running and has time left.
  std::optional<Verdict> verdict(double timeout_seconds) {
    std::array<char, kLongestPacket> packet;
    const ssize_t size = recv(socket_, packet.data(), packet.size(), MSG_DONTWAIT);
    if (size > 0) return Verdict{packet[0] != 0, packet[1] != 0, {&packet[2], static_cast<size_t>(size) - 2}};
    if (size < 0 && errno == EAGAIN) {
      if (seconds() < timeout_seconds) return std::nullopt;
      return Verdict{.spoils_process = true, .message = fmt::format("no result within {} s", timeout_seconds)};
    }
    const int status = stop();
    const std::string cause =
        WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : fmt::format("exit status {}", WEXITSTATUS(status));
    return Verdict{.spoils_process = true, .message = "crashed: " + cause};
  }

 private:
  int stop() {
    int status = 0;
    kill(process_, SIGKILL);
    waitpid(std::exchange(process_, 0), &status, 0);
    return status;
  }

  pid_t process_ = 0;
  int socket_ = -1;
  size_t job_ = 0;
  Clock::time_point began_;
};

}  // namespace

void run_in_workers(size_t count, int workers, double timeout_seconds, const Work& work,
                    const std::function<void(size_t, Verdict, double seconds)>& done) {
  constexpr int kTickMilliseconds = 50;
  std::list<Worker> busy;
  for (size_t next = 0; next < count || !busy.empty();) {
    while (next < count && std::ssize(busy) < workers) busy.emplace_back(work).begin(next++);
    std::vector<pollfd> sockets;
    for (const Worker& worker : busy) sockets.push_back({worker.socket(), POLLIN});
    poll(sockets.data(), sockets.size(), kTickMilliseconds);
    for (auto worker = busy.begin(); worker != busy.end();) {
      const std::optional<Verdict> verdict = worker->verdict(timeout_seconds);
      if (verdict) done(worker->job(), *verdict, worker->seconds());
      const bool retires = verdict && (verdict->spoils_process || next == count);
      if (verdict && !retires) worker->begin(next++);
      worker = retires ? busy.erase(worker) : std::next(worker);
    }
  }
}

}  // namespace glowplug::cli
