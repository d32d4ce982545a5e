#pragma once

#include <span>
#include <vector>

#include "gpu/program.h"
#include "gpu/status.h"

namespace glowplug::gpu {

// Where every buffer but the constants lies in an arena, at one call's sizes.
struct ArenaLayout {
  std::vector<size_t> offsets;  // by buffer
  std::vector<size_t> inputs;   // by port
  std::vector<size_t> outputs;
  size_t bytes = 0;

  static ArenaLayout of(const Program& program, std::span<const int64_t> symbols);
};

// A program's launches at one call's sizes, in one arena. The card's context must be current.
class Plan {
 public:
  Plan(const Program& program, std::span<const int64_t> symbols, ArenaLayout layout, char* arena, Reporter reporter);
  const char* arena() const { return arena_; }
  const ArenaLayout& layout() const { return layout_; }

  // Launches the kernels one by one at first, and as a graph once the plan recurs.
  void launch(const Card& card, CUstream stream);
  void capture(const Card& card, CUstream stream);

 private:
  struct Launch {
    const LoadedKernel* kernel;
    unsigned blocks;  // may be 0
    std::vector<uint64_t> parameters;
  };
  void launch_one(Launch& launch, bool follows_kernel, CUstream stream) const;
  void launch_in_order(CUstream stream);
  void capture_branches(CUstream stream);

  const Program& program_;
  ArenaLayout layout_;
  const char* arena_;
  bool is_profiled_;
  std::vector<Launch> launches_;  // by region
  int calls_ = 0;
  Owned<CUgraphExec> graph_;
};

}  // namespace glowplug::gpu
