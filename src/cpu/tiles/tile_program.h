#pragma once

#include <optional>

#include "cpu/task.h"
#include "cpu/tiles/tile_code.h"

namespace glowplug::cpu {

// A rectangle of a program's rows and columns.
struct Block {
  int64_t row = 0;
  int64_t rows = 0;
  int64_t column = 0;
  int64_t columns = 0;
};

// Runs elementwise steps on any block, a cache-sized tile at a time.
class TileProgram {
 public:
  static constexpr int64_t kTileElements = 2048;

  TileProgram(const ProgramSource& source, Planner& planner);

  int64_t rows() const { return code_.rows.size(); }
  int64_t columns() const { return code_.columns.size(); }
  int64_t column_run() const { return code_.columns.run_length(); }
  int64_t tile_columns() const { return tile_columns_; }
  // Roughly, in passes over single elements.
  double work() const;

  // `port` holds the block's given values, or receives its wanted ones.
  void run(const Worker& worker, const Block& block, Tile port = {}) const;

  // The block's wanted values: where they lie if they are only loaded, and otherwise in `room`.
  Tile evaluate(const Worker& worker, const Block& block, Tile room) const;

  // Where the block's given values are best put: in the memory of the only store if it can hold them, or in `room`.
  Tile home_of_given(const Worker& worker, const Block& block, Tile room) const;

 private:
  class TileRun;

  std::optional<Tile> in_place(const Worker& worker, const Instruction& access, const Block& block) const;

  TileCode code_;
  int64_t tile_rows_;
  int64_t tile_columns_;
  int64_t values_offset_;
  int64_t slots_offset_;
  int64_t port_bytes_ = 0;
  bool only_loads_ = false;
  bool stores_over_given_ = false;
};

}  // namespace glowplug::cpu
