#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <thread>
#include <vector>

#include "cpu/loops/tile.h"

namespace glowplug::cpu {

// Runs loops on the calling thread and its helpers. Helpers spin for a moment between loops, and then sleep.
//
// Highway's pool does not fit: it takes one caller at a time, waits for every helper even if the system has not
// scheduled it, and does not go from spinning to sleeping by itself.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);  // the caller is one of them
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return static_cast<int>(shares_.size()); }

  // Calls body(item, thread) for each item below `count`, and rethrows an exception if there was any. Each thread
  // starts on its own stretch of items, in order. While the helpers serve another loop, the caller works alone.
  template <class Body>
  void for_each(int64_t count, const Body& body) {
    run({count, &body,
         [](const void* erased, int64_t item, int thread) { (*static_cast<const Body*>(erased))(item, thread); }});
  }

 private:
  struct Loop {
    int64_t count = 0;
    const void* body = nullptr;
    void (*call)(const void* body, int64_t item, int thread) = nullptr;
  };
  struct alignas(uint64_t) Range {
    uint32_t begin;
    uint32_t end;
  };
  // A thread's unclaimed items. It takes them from the front, and others steal from the back.
  struct alignas(kCacheLine) Share {
    std::atomic<Range> range;
  };

  void run(const Loop& loop);
  void work(int thread);
  void call(int64_t item, int thread);
  void serve(int thread);
  uint32_t await_loop(uint32_t seen);

  std::vector<Share> shares_;
  std::atomic<bool> busy_ = false;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
  alignas(kCacheLine) std::atomic<uint32_t> generation_ = 0;
  Loop loop_;  // read only by a thread that has claimed an item
  alignas(kCacheLine) std::atomic<int64_t> unfinished_ = 0;
  alignas(kCacheLine) std::atomic<int> sleepers_ = 0;
  std::vector<std::thread> helpers_;
};

}  // namespace glowplug::cpu
