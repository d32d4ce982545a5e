#include "cpu/thread_pool.h"

#include <hwy/cache_control.h>

#include <chrono>
#include <limits>
#include <utility>

namespace glowplug::cpu {
namespace {

// Long enough to bridge the gaps within a call, and between calls made back to back.
constexpr std::chrono::microseconds kSpinTime{500};
constexpr int kSpinsBetweenChecks = 256;

}  // namespace

ThreadPool::ThreadPool(int threads) : shares_(threads) {}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  ++generation_;
  generation_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

void ThreadPool::run(const Loop& loop) {
  const bool shareable = threads() > 1 && loop.count > 1 && loop.count <= std::numeric_limits<uint32_t>::max();
  if (!shareable || busy_.exchange(true, std::memory_order_acquire)) {
    for (int64_t item = 0; item < loop.count; ++item) loop.call(loop.body, item, 0);
    return;
  }
  // Helpers start with the first loop that can use them, so a small model never pays for them.
  while (helpers_.size() + 1 < shares_.size()) helpers_.emplace_back(&ThreadPool::serve, this, helpers_.size() + 1);

  loop_ = loop;
  unfinished_.store(loop.count, std::memory_order_relaxed);
  const auto start_of = [&](int thread) { return static_cast<uint32_t>(divide_up(loop.count * thread, threads())); };
  for (int thread = 0; thread < threads(); ++thread) {
    shares_[thread].range.store({start_of(thread), start_of(thread + 1)}, std::memory_order_release);
  }
  ++generation_;
  if (sleepers_ > 0) generation_.notify_all();

  work(0);
  for (int spins = 1; unfinished_.load(std::memory_order_acquire) != 0; ++spins) {
    spins % kSpinsBetweenChecks == 0 ? std::this_thread::yield() : hwy::Pause();
  }
  const std::exception_ptr failure = std::exchange(failure_, nullptr);
  failed_.store(false, std::memory_order_relaxed);
  busy_.store(false, std::memory_order_release);
  if (failure) std::rethrow_exception(failure);
}

void ThreadPool::work(int thread) {
  int64_t finished = 0;
  for (int turn = 0; turn < threads(); ++turn) {
    std::atomic<Range>& share = shares_[(thread + turn) % threads()].range;
    Range range = share.load(std::memory_order_relaxed);
    while (range.begin < range.end) {
      const Range rest = turn == 0 ? Range{range.begin + 1, range.end} : Range{range.begin, range.end - 1};
      if (!share.compare_exchange_weak(range, rest, std::memory_order_acquire, std::memory_order_relaxed)) continue;
      call(turn == 0 ? range.begin : rest.end, thread);
      ++finished;
      range = rest;
    }
  }
  if (finished > 0) unfinished_.fetch_sub(finished, std::memory_order_release);
}

void ThreadPool::call(int64_t item, int thread) {
  try {
    loop_.call(loop_.body, item, thread);
  } catch (...) {
    if (!failed_.exchange(true)) failure_ = std::current_exception();
  }
}

void ThreadPool::serve(int thread) {
  for (uint32_t seen = generation_; !stopping_; seen = await_loop(seen)) work(thread);
}

uint32_t ThreadPool::await_loop(uint32_t seen) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  while (std::chrono::steady_clock::now() < deadline) {
    for (int spin = 0; spin < kSpinsBetweenChecks; ++spin) {
      if (const uint32_t now = generation_; now != seen) return now;
      hwy::Pause();
    }
    std::this_thread::yield();
  }
  ++sleepers_;
  generation_.wait(seen);
  --sleepers_;
  return generation_;
}

}  // namespace glowplug::cpu
