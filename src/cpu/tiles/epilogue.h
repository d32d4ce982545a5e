#pragma once

#include "cpu/loops/finish.h"
#include "cpu/tiles/tile_program.h"

namespace glowplug::cpu {

// The steps after a Product, Convolution, Window or Attention. For each block the anchor's loop applies finish() and
// writes to target(), and then complete() does the rest while the block is in the cache.
class Epilogue {
 public:
  // `type` is what the anchor computes in. The columns are one axis. Only the loops of products finish int32 sums.
  Epilogue(const ir::Region& region, DType type, const Axes& row_axes, int column_axis, Planner& planner,
           bool finishes_integers = false);

  Finish finish(const Worker& worker, const Block& block, Finish first = {}) const;
  Tile target(const Worker& worker, const Block& block, Tile room) const {
    return rest_.home_of_given(worker, block, room);
  }
  void complete(const Worker& worker, const Block& block, Tile target) const {
    if (!only_stores_ || target.data != rest_.home_of_given(worker, block, {}).data) rest_.run(worker, block, target);
  }

  // The leading steps that Finish can do: a bias, a residual or a zero point's share, a gate and bounds.
  struct Leading {
    struct Addend {
      int buffer;
      int64_t offset;
      int64_t row_stride;
    };
    std::vector<Addend> addends;
    std::optional<int> negated;  // among those
    std::optional<Gate> gate;
    float low = -kInfinity;
    float high = kInfinity;
    int last_step = 0;
  };

 private:
  Leading leading_;
  TileProgram rest_;
  bool only_stores_;
};

}  // namespace glowplug::cpu
