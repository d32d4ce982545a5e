#pragma once

#include <functional>
#include <stop_token>

#include "gpu/program.h"

namespace glowplug::gpu {

// Up to `most` kernels for a region, the most promising first.
using KernelWriter = std::function<std::vector<Kernel>(size_t region, int most)>;

// Gives a program a kernel for each region, for calls near `symbols`.
class Selection {
 public:
  Selection(KernelWriter write, Loader& loader, Extents symbols)
      : write_(std::move(write)), loader_(loader), symbols_(std::move(symbols)) {}

  // The tuned choices that the bundle or the cache remembers, or else the cost model's. Throws a BuildFailure that
  // names every region whose kernel does not build.
  void choose(Program& program, bool asks_cache);
  bool is_tuned() const { return !choices_.empty(); }
  // Builds more candidates, times them in place, and remembers the best. If it is stopped, it changes nothing.
  void tune(Program& program, const std::stop_token& stop);
  // Puts the program's kernels into the bundle, if that is recording.
  void record(const Program& program) const;

 private:
  std::string key_in_cache() const;

  KernelWriter write_;
  Loader& loader_;
  Extents symbols_;
  std::string key_;      // all that the timings depend on, but for the machine
  std::string choices_;  // a line for each region: its kernel's rank, and a digest
};

}  // namespace glowplug::gpu
