#pragma once

#include <memory>
#include <mutex>
#include <semaphore>
#include <vector>

#include "nvrtc/helper.h"

namespace glowplug::nvrtc {

// Compiles for many threads at once. NVRTC holds a lock for about a quarter of each compile, so beyond the first few
// it takes helper processes, which end with the pool.
class Pool {
 public:
  static constexpr int kInProcess = 2;
  static constexpr int kMostHelpers = 16;  // each takes about 100 MB

  // As Library::compile. All calls name the same library.
  std::string compile(const Library& library, const Request& request);

 private:
  std::optional<std::string> compile_in_helper(const Library& library, const Request& request);

  std::counting_semaphore<> in_process_{kInProcess};
  std::counting_semaphore<> helpers_{kMostHelpers};
  std::mutex mutex_;
  std::vector<std::unique_ptr<Helper>> idle_;
};

}  // namespace glowplug::nvrtc
