#pragma once

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

#include "core/host.h"

namespace glowplug::gpu {

// Runs task(0) to task(count - 1) on all cores, and rethrows a failure. For build steps, which take milliseconds each.
template <class Task>
void in_parallel(size_t count, const Task& task) {
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < count; i = next++) task(i);
  };
  std::vector<std::future<void>> helpers;
  const size_t threads = count > 1 ? std::min<size_t>(count, usable_threads()) : 1;
  for (size_t i = 1; i < threads; ++i) {
    helpers.push_back(std::async(std::launch::async, work));
  }
  work();
  for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace glowplug::gpu
