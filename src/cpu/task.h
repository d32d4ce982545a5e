#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <span>

#include "cpu/thread_pool.h"

namespace glowplug::cpu {

// What one thread has while it works on a task.
struct Worker {
  std::byte* const* buffers;  // the schedule's, and then the scratch that all threads share
  std::byte* scratch;         // this thread's own
};

// The memory and threads of one call.
struct Context {
  std::byte* const* buffers;
  std::byte* scratch;
  int64_t scratch_pitch;
  ThreadPool* pool;                // null to work alone
  std::span<double> microseconds;  // by region, while profiling

  int threads() const { return pool != nullptr ? pool->threads() : 1; }
  Worker worker(int thread = 0) const { return {buffers, scratch + thread * scratch_pitch}; }
  Context shared_if(bool worth_it) const {
    return {buffers, scratch, scratch_pitch, worth_it ? pool : nullptr, microseconds};
  }

  // Calls body(item, worker) for each item below `count`.
  template <class Body>
  void for_each(int64_t count, const Body& body) const {
    if (pool != nullptr) return pool->for_each(count, [&](int64_t item, int thread) { body(item, worker(thread)); });
    for (int64_t item = 0; item < count; ++item) body(item, worker());
  }
};

// A region at known sizes. It never changes, so calls share it.
class Task {
 public:
  virtual ~Task() = default;
  virtual void run(const Context& context) const = 0;
};

// Adds the time to the region's, unless `microseconds` is empty.
void run_timed(const Task& task, const Context& context, std::span<double> microseconds, size_t region);

// Tells a task the sizes and threads that it is planned for, and collects the scratch that it needs.
class Planner {
 public:
  Planner(std::span<const int64_t> symbols, int threads, int shared_buffer)
      : symbols_(symbols), threads_(threads), shared_buffer_(shared_buffer) {}

  std::span<const int64_t> symbols() const { return symbols_; }
  int shared_buffer() const { return shared_buffer_; }
  int64_t shared_bytes() const { return shared_bytes_; }
  int64_t worker_bytes() const { return worker_bytes_; }

  // These give an offset in bytes.
  int64_t reserve_shared(int64_t bytes) { return reserve(shared_bytes_, bytes); }
  int64_t reserve_for_worker(int64_t bytes) { return reserve(worker_bytes_, bytes); }

  // How many threads pay off for about this many passes over single elements.
  int64_t threads_for(double work) const {
    constexpr double kWorkPerThread = 32768;
    return static_cast<int64_t>(std::clamp<double>(work / kWorkPerThread, 1, threads_));
  }
  // The same with a few parts for each thread, so that a slow thread can be helped.
  int64_t parts_for(double work) const {
    const int64_t threads = threads_for(work);
    return threads == 1 ? 1 : 4 * threads;
  }

 private:
  static int64_t reserve(int64_t& total, int64_t bytes) {
    const int64_t offset = total;
    total += round_up(bytes, kCacheLine);
    return offset;
  }

  std::span<const int64_t> symbols_;
  int threads_;
  int shared_buffer_;
  int64_t shared_bytes_ = 0;
  int64_t worker_bytes_ = 0;
};

using PlanTask = std::function<std::unique_ptr<Task>(Planner& planner)>;

// Plans a task and runs it, with scratch of its own. `pool` may be null.
void run_once(const PlanTask& plan, std::span<const int64_t> symbols, std::vector<std::byte*> buffers,
              ThreadPool* pool);

}  // namespace glowplug::cpu
