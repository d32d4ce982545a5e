#pragma once

#include "cpu/tiles/tile_program.h"

namespace glowplug::cpu {

// Elementwise steps over a whole domain, in the order that suits their strides.
class MapTask final : public Task {
 public:
  MapTask(std::vector<ir::Step> steps, const Extents& domain, Planner& planner, const ir::Scatter* scatter = nullptr);
  MapTask(const MapTask&) = delete;  // the program points into the steps
  MapTask& operator=(const MapTask&) = delete;

  void run(const Context& context) const override;

 private:
  std::vector<ir::Step> steps_;
  TileProgram program_;
  int64_t block_rows_;
  int64_t block_columns_;
};

// The axes from the largest stride to the smallest.
Axes in_memory_order(Axes axes, const Extents& strides);

}  // namespace glowplug::cpu
