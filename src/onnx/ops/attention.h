#pragma once

#include <optional>

#include "onnx/lowering.h"

// What ONNX's attention operators share with those of other domains.
namespace glowplug::importer {

// [batch, length, heads * width] <-> [batch, heads, length, width]
Expr split_heads(const Expr& x, int64_t heads);
Expr merge_heads(const Expr& x);

struct Attending {
  Expr queries;
  Expr keys;
  Expr values;
  double scale = 1;
  std::optional<Expr> bias;  // broadcast to the scores
  std::optional<Dim> causal_offset;
  double soft_cap = 0;
};
// The attribute `scale`, or else one over the root of the head size.
double score_scale(const Lowering& c, const Expr& queries);
Expr attend(const Lowering& c, const Attending& a);

// Turns pairs among the first `width` elements of each head, which are neighbours if `interleaved`.
Expr rotate(const Lowering& c, const Expr& x, const Expr& cosines, const Expr& sines, const Dim& width,
            bool interleaved);

}  // namespace glowplug::importer
