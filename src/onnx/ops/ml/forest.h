#pragma once

#include <vector>

#include "onnx/model.h"

namespace glowplug::importer {

// Decision trees, from either of ONNX's two encodings. All the numbers of forks are in range.
struct Forest {
  // Tests whether a feature, or its negative, is at most the threshold. A NaN fails. A leaf leads to itself.
  struct Fork {
    int64_t passed = 0;
    int64_t failed = 0;
    int64_t feature = 0;
    double threshold = 0;
    bool is_strict = false;  // the threshold itself fails
    bool negates = false;
  };
  struct Vote {
    int64_t leaf;
    int64_t target;
    double weight;
  };
  std::vector<Fork> forks;
  Extents roots;
  std::vector<Vote> votes;

  bool is_leaf(int64_t fork) const { return forks[fork].passed == fork && forks[fork].failed == fork; }
  int64_t depth() const;  // throws if there is a cycle
};

Forest read_forest(const Node& node);

}  // namespace glowplug::importer
