// softmax(scale * q k^T + masks) v, followed from the last product up to the first.
#include <algorithm>
#include <cmath>

#include "passes/rewrites/match.h"
#include "passes/rewrites/rules.h"
#include "passes/rewrites/triangle.h"

namespace glowplug::passes {
namespace {

using ir::Value;
using enum ir::ElementOp;

constexpr int kLongestChain = 8;
// A fill this low leaves a key no weight, provided that its row has a key that is not masked.
constexpr double kHidingFill = -1e30;

struct Match {
  DType dtype = DType::kFloat32;
  Value scores = nullptr;  // the first product
  std::vector<Value> biases;
  std::vector<Value> masks;  // operands that need no bias: zeros, and what became the causal offset
  Value filled = nullptr;    // a Select, last before the softmax, that puts how.fill in place of some scores
  int fill_side = 0;         // which of its operands that is
  bool has_finite_fill = false;
  ir::Attention how{.scale = 1};
};

bool is_usable_scale(double scale) { return scale > 0 && std::isnormal(static_cast<float>(scale)); }

// Steps over reshapes of the batch axes, and casts to and from fp32. Null if one has another user.
Value skip_plumbing(const Rewriter& rewriter, Value value, DType dtype) {
  for (;; value = value->operands[0]) {
    const bool regroups = value->is<ir::Reshape>() && same_matrices(value->shape, value->operands[0]->shape);
    const bool converts =
        is_op(value, kCast) && (value->operands[0]->dtype == dtype || value->operands[0]->dtype == DType::kFloat32);
    if (!regroups && !converts) return value;
    if (rewriter.uses(value) != 1) return nullptr;
  }
}

// From the weights to the softmax's operand.
Value match_weights(const Rewriter& rewriter, Value weights, Match& match) {
  weights = skip_plumbing(rewriter, weights, match.dtype);
  if (weights == nullptr || rewriter.uses(weights) != 1) return nullptr;
  if (is_op(weights, kSelect)) {
    Value test = weights->operands[0];
    if (!is_op(test, kIsNan) || test->operands[0] != weights->operands[2] || number_of(weights->operands[1]) != 0)
      return nullptr;
    weights = weights->operands[2];
    if (rewriter.uses(test) != 1 || rewriter.uses(weights) != 2) return nullptr;
    match.how.zero_nan_weights = true;
  }
  const auto* softmax = weights->as<ir::Softmax>();
  return softmax != nullptr && !softmax->log && softmax->axis == weights->rank() - 1 ? weights->operands[0] : nullptr;
}

bool take_causal(const Triangle& triangle, double fill, Value mask, Match& match) {
  if (match.how.causal_offset || match.how.fill || !(fill <= kHidingFill)) return false;
  match.how.causal_offset = triangle.offset;
  match.has_finite_fill = std::isfinite(fill);
  match.masks.push_back(mask);
  return true;
}

// Follows `value` up to the first product. Masks must come after any scale, which would otherwise apply to them too.
std::optional<Match> match_scores(const Rewriter& rewriter, TriangleFinder& triangles, Value value, Match match,
                                  int depth = 0) {
  value = depth < kLongestChain ? skip_plumbing(rewriter, value, match.dtype) : nullptr;
  if (value == nullptr || rewriter.uses(value) != 1) return {};
  if (value->is<ir::Product>()) {
    match.scores = value;
    return match;
  }
  if (const auto scaled = match_scaled(value)) {
    match.how.scale *= scaled->number;
    return match_scores(rewriter, triangles, scaled->value, match, depth + 1);
  }
  if (match.how.scale != 1) return {};
  if (is_op(value, kSelect)) {
    const auto triangle = triangles.find(value->operands[0]);
    if (!triangle || triangle->lower == triangle->upper) return {};
    const int kept = triangle->lower != 0 ? 1 : 2;
    const auto fill = number_of(value->operands[3 - kept]);
    if (!fill || !take_causal(*triangle, *fill, value->operands[0], match)) return {};
    return match_scores(rewriter, triangles, value->operands[kept], match, depth + 1);
  }
  if (!is_op(value, kAdd)) return {};
  for (const auto& [rest, bias] : both_orders(value)) {
    auto found = match_scores(rewriter, triangles, rest, match, depth + 1);
    if (!found) continue;
    // A softmax cannot tell -0 from +0.
    (number_of(bias) == 0 ? found->masks : found->biases).push_back(bias);
    return found;
  }
  return {};
}

// As match_scores, from a masked_fill with any condition.
std::optional<Match> match_filled_scores(const Rewriter& rewriter, TriangleFinder& triangles, Value value,
                                         Match match) {
  value = skip_plumbing(rewriter, value, match.dtype);
  if (value == nullptr || !is_op(value, kSelect) || rewriter.uses(value) != 1 || value->dtype != match.dtype) return {};
  match.filled = value;
  match.fill_side = number_of(value->operands[1]) ? 1 : 2;
  match.how.fill = number_of(value->operands[match.fill_side]);
  if (!(match.how.fill.value_or(0) < 0)) return {};
  const auto found = match_scores(rewriter, triangles, value->operands[3 - match.fill_side], match);
  // Another bias might happen to equal the fill, which is harmless only where adding a score changes nothing.
  return found && (found->biases.empty() || match.how.fill <= kHidingFill) ? found : std::nullopt;
}

// A finite fill is causal only where no row can be masked in full, as such a row would attend to its hidden keys.
bool fill_hides(const Match& match, const Assumptions& assumptions) {
  return !match.has_finite_fill ||
         (match.biases.empty() && assumptions.always_at_most(0, match.how.causal_offset.value_or(0)));
}

void take_causal_bias(TriangleFinder& triangles, const Assumptions& assumptions, Match& match) {
  for (size_t i = 0; i < match.biases.size(); ++i) {
    const auto triangle = triangles.find(match.biases[i]);
    Match causal = match;
    causal.biases.erase(causal.biases.begin() + static_cast<ptrdiff_t>(i));
    if (triangle && triangle->lower == 0 && take_causal(*triangle, triangle->upper, match.biases[i], causal) &&
        fill_hides(causal, assumptions)) {
      match = std::move(causal);
      return;
    }
  }
}

// Moves a scale on q or k, even one applied before views, into `scale`.
Value unscaled(ir::Builder& builder, Value value, double& scale, int depth = 0) {
  if (depth == kLongestChain) return value;
  if (value->is_view()) {
    Value source = unscaled(builder, value->operands[0], scale, depth + 1);
    return source == value->operands[0] ? value : builder.rebuild(*value, {source});
  }
  const auto scaled = match_scaled(value);
  if (!scaled || !is_usable_scale(scale * scaled->number)) return value;
  scale *= scaled->number;
  return unscaled(builder, scaled->value, scale, depth + 1);
}

// [B, H], taken from a tensor that has both axes if the products have merged them.
Shape batch_and_heads(Value q, const Match& match) {
  std::vector<Value> witnesses = match.biases;
  if (match.filled != nullptr) witnesses.push_back(match.filled);
  if (q->is<ir::Reshape>() && same_matrices(q->shape, q->operands[0]->shape)) witnesses.push_back(q->operands[0]);
  witnesses.insert(witnesses.begin(), q);
  for (Value witness : witnesses) {
    if (witness->rank() == 4) return {witness->shape[0], witness->shape[1]};
  }
  return {element_count(Shape(q->shape.begin(), q->shape.end() - 3)), q->shape[q->rank() - 3]};
}

Value with_batch(ir::Builder& builder, Value x, Shape batch) {
  batch.insert(batch.end(), x->shape.end() - 2, x->shape.end());
  return builder.reshape(x, std::move(batch));
}

// [B, G, N, D], if `x` is that with each head repeated.
Value ungrouped(ir::Builder& builder, Value x) {
  if (!x->is<ir::Reshape>() || !x->operands[0]->is<ir::Broadcast>()) return nullptr;
  const Shape& repeated = x->operands[0]->shape;
  Value source = x->operands[0]->operands[0];
  if (repeated.size() != 5 || repeated[0] != x->shape[0] || !same_matrices(repeated, x->shape)) return nullptr;
  if (source->shape != Shape{repeated[0], repeated[1], 1, repeated[3], repeated[4]}) return nullptr;
  return with_batch(builder, source, {repeated[0], repeated[1]});
}

Value transposed(ir::Builder& builder, Value x) {
  std::vector<int> order = axis_range(0, x->rank());
  std::swap(order[x->rank() - 2], order.back());
  return builder.transpose(x, order);
}

Value build(Rewriter& rewriter, Value node, Match match) {
  std::vector<Value> leaves{match.scores->operands[0], match.scores->operands[1], node->operands[1]};
  leaves.append_range(match.biases);
  leaves.append_range(match.masks);
  if (match.filled != nullptr)
    leaves.insert(leaves.end(), {match.filled->operands[0], match.filled->operands[match.fill_side]});
  rewriter.absorb({node}, leaves);

  ir::Builder& builder = rewriter.builder();
  Value q = unscaled(builder, rewriter[leaves[0]], match.how.scale);
  Value k = transposed(builder, unscaled(builder, rewriter[leaves[1]], match.how.scale));
  const Shape batch = batch_and_heads(q, match);
  k = with_batch(builder, k, batch);
  Value v = with_batch(builder, rewriter[leaves[2]], batch);
  Value shared_k = ungrouped(builder, k);
  Value shared_v = ungrouped(builder, v);
  if (shared_k != nullptr && shared_v != nullptr && shared_k->shape[1] == shared_v->shape[1]) {
    k = shared_k;
    v = shared_v;
  }
  Value bias = nullptr;
  for (Value old : match.biases) {
    Value term = with_batch(builder, rewriter[old], batch);
    bias = bias == nullptr ? term : builder.map(kAdd, {bias, term});
  }
  if (match.filled != nullptr) {
    std::vector<Value> choice(3, bias != nullptr ? bias : builder.scalar(match.dtype, 0));
    choice[0] = with_batch(builder, rewriter[match.filled->operands[0]], batch);
    choice[match.fill_side] = builder.scalar(match.dtype, match.how.fill.value_or(0));
    bias = builder.map(kSelect, choice);
  }
  return builder.reshape(builder.attention(with_batch(builder, q, batch), k, v, bias, match.how), node->shape);
}

bool is_head_product(Value product, const Dim& head_size) {
  return product->rank() >= 3 && product->dtype == product->operands[0]->dtype && head_size.is_constant() &&
         head_size.constant() <= ir::Attention::kWidestHead;
}

Value raise_attention(Rewriter& rewriter, TriangleFinder& triangles, Value node) {
  const DType dtype = node->dtype;
  const bool is_served = dtype == DType::kFloat32 || dtype == DType::kFloat16 || dtype == DType::kBfloat16;
  if (!node->is<ir::Product>() || !is_served || !is_head_product(node, node->shape.back())) return nullptr;
  Match start{.dtype = dtype};
  Value logits = match_weights(rewriter, node->operands[0], start);
  if (logits == nullptr) return nullptr;
  const Assumptions& assumptions = rewriter.builder().assumptions();
  for (auto match :
       {match_scores(rewriter, triangles, logits, start), match_filled_scores(rewriter, triangles, logits, start)}) {
    if (!match || match->scores->dtype != dtype ||
        !is_head_product(match->scores, match->scores->operands[0]->shape.back()))
      continue;
    take_causal_bias(triangles, assumptions, *match);
    const bool types_agree = std::ranges::all_of(match->biases, [&](Value bias) { return bias->dtype == dtype; });
    if (types_agree && is_usable_scale(match->how.scale) && fill_hides(*match, assumptions))
      return build(rewriter, node, *match);
  }
  return nullptr;
}

}  // namespace

Rule attention_rule() {
  return [triangles = TriangleFinder()](Rewriter& rewriter, Value node) mutable {
    return raise_attention(rewriter, triangles, node);
  };
}

}  // namespace glowplug::passes
