#pragma once

#include <optional>
#include <unordered_map>

#include "ir/builder.h"

namespace glowplug::passes {

// Matrices that hold `lower` where column <= row + offset, and `upper` elsewhere.
struct Triangle {
  Dim offset;
  double lower = 0;
  double upper = 0;
};

// Recognises such values, whether they are stored or built from ranges. Layers share a mask, so answers are kept.
class TriangleFinder {
 public:
  std::optional<Triangle> find(ir::Value value) { return find(value, 0); }

 private:
  std::optional<Triangle> find(ir::Value value, int depth);
  std::optional<Triangle> through_view(ir::Value view, int depth);
  std::optional<Triangle> through_map(ir::Value map, int depth);

  std::unordered_map<ir::Value, std::optional<Triangle>> known_;
};

// Whether two shapes end in the same two sizes.
bool same_matrices(const Shape& a, const Shape& b);

}  // namespace glowplug::passes
