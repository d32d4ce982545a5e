#pragma once

#include <memory>

#include "cpu/kernels/map.h"

namespace glowplug::cpu {

// An anchor's operand at known sizes.
struct Strided {
  int buffer = -1;
  DType dtype = DType::kFloat32;
  int64_t offset = 0;
  Extents extents;
  Extents strides;

  Strided() = default;
  Strided(const ir::Schedule& schedule, const ir::Operand& operand, std::span<const int64_t> symbols);

  int rank() const { return static_cast<int>(extents.size()); }
  IndexSpace space(const Axes& axes) const { return {extents, axes, {strides}}; }
  std::byte* data(const Worker& worker, int64_t position = 0) const {
    return worker.buffers[buffer] + (offset + position) * static_cast<int64_t>(bytes_of(dtype));
  }
};

// Zeros around an operand, by axis. Empty for none.
struct Margins {
  Extents before;
  Extents after;

  bool are_empty() const;
};

// The copies that give an anchor's loops their operands in the working type, or with margins.
class Staging {
 public:
  // The copy is contiguous on `innermost`, and keeps its broadcasts along the other axes.
  Strided copy(const Strided& operand, DType type, int innermost, Planner& planner, const Margins& margins);
  // Gives the operand itself if it has the type, and otherwise a copy.
  Strided stage(const Strided& operand, DType type, int innermost, Planner& planner);
  void run(const Context& context) const;

 private:
  void write(const Strided& target, std::vector<ir::Step> value_steps, Planner& planner);

  std::vector<std::unique_ptr<MapTask>> tasks_;
};

}  // namespace glowplug::cpu
