#pragma once

#include <array>
#include <vector>

#include "onnx/model.h"

namespace glowplug::importer {

// Decision trees, from either of ONNX's two encodings. All the numbers of forks are in range.
struct Forest {
  // A leaf is a fork that leads to itself.
  struct Fork {
    int64_t feature = 0;
    double threshold = 0;
    std::array<int64_t, 4> next;  // for a feature that is less, equal, greater and NaN
  };
  struct Vote {
    int64_t leaf;
    int64_t target;
    double weight;
  };
  std::vector<Fork> forks;
  Extents roots;
  std::vector<Vote> votes;

  int64_t depth() const;  // throws if there is a cycle
};

Forest read_forest(const Node& node);

}  // namespace glowplug::importer
