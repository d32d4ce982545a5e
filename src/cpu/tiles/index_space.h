#pragma once

#include <hwy/base.h>

#include <span>
#include <vector>

#include "core/dim.h"

namespace glowplug::cpu {

using Axes = std::vector<int>;  // the outermost first

Axes other_axes(int rank, const Axes& axes);

// Some axes of a domain counted as one index, and the offset that each of several accesses ("tracks") has there.
// Neighbouring axes merge where every track allows it.
class IndexSpace {
 public:
  IndexSpace() = default;
  IndexSpace(const Extents& domain, const Axes& axes, const std::vector<Extents>& track_strides);

  int64_t size() const { return size_; }
  // Within a run, each offset moves by its step.
  int64_t run_length() const { return levels_.front().extent; }
  int64_t left_in_run(int64_t index) const {
    return run_length() - (is_one_run() ? index : index - levels_.front().turns(index) * run_length());
  }
  bool is_one_run() const { return levels_.size() == 1; }
  int64_t step(int track = 0) const { return levels_.front().strides[track]; }

  int64_t offset(int64_t index, int track = 0) const {
    int64_t total = 0;
    for (size_t level = 0; level + 1 < levels_.size(); ++level) {
      const int64_t turns = levels_[level].turns(index);
      total += (index - turns * levels_[level].extent) * levels_[level].strides[track];
      index = turns;
    }
    return total + index * levels_.back().strides[track];
  }

  // Those of track 0, from index `first` on.
  void list_offsets(int64_t first, std::span<int64_t> offsets) const;

  // The axes that make up the run, as a count from the end of `axes`.
  int axes_in_run() const { return axes_in_run_; }

 private:
  struct Level {
    int64_t extent;
    Extents strides;  // by track
    // A division takes up to 90 cycles, and each tile has several for each access.
    hwy::Divisor64 divisor{1};

    int64_t turns(int64_t index) const { return static_cast<int64_t>(divisor.Divide(index)); }
  };

  std::vector<Level> levels_;  // the innermost first
  int64_t size_ = 1;
  int axes_in_run_ = 0;
};

}  // namespace glowplug::cpu
