#pragma once

#include <array>
#include <limits>
#include <optional>

#include "cpu/loops/tile.h"

namespace glowplug::cpu {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr int64_t kFloatBytes = sizeof(float);

// x * clamp(x * slope + offset, 0, 1), as in HardSwish.
struct Gate {
  float slope;
  float offset;
};

// What happens to sums before they leave the registers: the addends in order, then the gate, then the bounds. The
// last two are for fp32 only.
struct Finish {
  std::array<Tile, 3> addends;
  int addend_count = 0;
  int negated = -1;  // an addend that is subtracted, for int32 only
  std::optional<Gate> gate;
  float low = -kInfinity;
  float high = kInfinity;

  void add(Tile addend) { addends[addend_count++] = addend; }
};

}  // namespace glowplug::cpu
