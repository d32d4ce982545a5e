#include "onnx/ops/attention.h"

#include <array>
#include <cmath>
#include <limits>

#include "onnx/expansion.h"
#include "onnx/ops/families.h"

namespace glowplug::importer {
namespace {

constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

Expr as_bias(const Expr& mask, DType dtype) {
  const Expr zero = mask.with(mask.builder().scalar(dtype, 0));
  return mask.dtype() == DType::kBool ? where(mask, zero, kMinusInfinity) : mask.cast(dtype);
}

// Each head of the keys or values, once for every head of the queries that uses it.
Expr for_each_query_head(const Expr& x, const Dim& heads) {
  const Dim repeats = floor_div(heads, x.size(1));
  return x.unsqueeze(2).broadcast({x.size(0), x.size(1), repeats, x.size(2), x.size(3)}).regroup(1, 2, {heads});
}

Expr scaled_scores(const Expr& queries, const Expr& keys, double scale) {
  const Expr columns = for_each_query_head(keys, queries.size(1)).transpose({0, 1, 3, 2});
  return matmul(queries, columns, queries.widened().dtype()) * scale;
}

Expr weighted_values(const Expr& weights, const Expr& values) {
  return matmul(weights.cast(values.dtype()), for_each_query_head(values, weights.size(1)));
}

// The scores as they are at first, after the soft cap, after the masks and after the softmax.
std::array<Expr, 4> score_stages(const Lowering& c, const Attending& a) {
  const Expr raw = scaled_scores(a.queries, a.keys, a.scale);
  const Expr capped = a.soft_cap > 0 ? tanh(raw / a.soft_cap) * a.soft_cap : raw;
  Expr biased = a.bias ? capped + a.bias->cast(capped.dtype()) : capped;
  if (a.causal_offset) {
    biased = where(c.iota(raw.size(3)) <= c.iota(raw.size(2)).unsqueeze(1) + *a.causal_offset, biased, kMinusInfinity);
  }
  return {raw, capped, biased, biased.softmax(3)};
}

bool fits_one_kernel(const Lowering& c, const Attending& a) {
  const auto is_narrow = [&](const Expr& x) { return c.assume.pin(x.size(3)) <= ir::Attention::kWidestHead; };
  const DType dtype = a.queries.dtype();
  return a.soft_cap <= 0 && dtype != DType::kFloat64 && a.values.dtype() == dtype && is_narrow(a.keys) &&
         is_narrow(a.values);
}

std::optional<Expr> attention_bias(const Lowering& c, const Dim& key_count) {
  const DType dtype = c.input(0).dtype();
  std::optional<Expr> bias;
  if (const auto mask = c.optional_input(3)) {
    bias = as_bias(*mask, dtype);
    const bool is_short = bias->rank() > 0 && c.assume.less(bias->size(-1), key_count);
    if (is_short) bias = bias->pad(bias->rank() - 1, 0, key_count - bias->size(-1), bias->like(kMinusInfinity));
  }
  if (!c.node.has_input(6)) return bias;
  const Expr padding = as_bias(c.iota(key_count) < c.input(6, 1).along(0, 4), dtype);
  return bias ? *bias + padding : padding;
}

void attention(Lowering& c) {
  const bool is_merged = c.input(0).rank() == 3;
  const auto operand = [&](size_t index, std::string_view heads) {
    return is_merged ? split_heads(c.input(index, 3), c.node.get<int64_t>(heads)) : c.input(index, 4);
  };
  Attending a{operand(0, "q_num_heads"), operand(1, "kv_num_heads"), operand(2, "kv_num_heads")};
  if (c.node.has_input(4)) a.keys = concat({c.input(4, 4), a.keys}, 2);
  if (c.node.has_input(5)) a.values = concat({c.input(5, 4), a.values}, 2);
  c.set(1, a.keys);
  c.set(2, a.values);
  a.scale = score_scale(c, a.queries);
  a.soft_cap = c.node.get<double>("softcap");
  a.bias = attention_bias(c, a.keys.size(2));
  if (c.node.flag("is_causal")) a.causal_offset = c.node.has_input(4) ? c.input(4).size(2) : 0;
  c.set(is_merged ? merge_heads(attend(c, a)) : attend(c, a));
  if (!c.node.has_output(3)) return;
  const int64_t shown = c.node.get<int64_t>("qk_matmul_output_mode");
  require(shown >= 0 && shown <= 3, "qk_matmul_output_mode is {}, expected 0 to 3", shown);
  c.set(3, score_stages(c, a)[shown].cast(a.queries.dtype()));
}

void flex_scores(Lowering& c) {
  const Expr scores = scaled_scores(c.input(0, 4), c.input(1, 4), score_scale(c, c.input(0)));
  c.set(scores.cast(c.dtype("softmax_precision", scores.dtype())));
}

// Adds a step, and after it the subgraph `modifier` if the node has one.
ValueId add_modified(Expansion& e, const Operator& op, ValueIds inputs, std::string_view modifier) {
  const Graph* graph = e.node.has(modifier) ? &e.node.graph(modifier) : nullptr;
  if (graph != nullptr && (graph->inputs.size() != 1 || graph->outputs.size() != 1)) {
    fail(ErrorKind::kInvalidModel, "{} must have one input and one output", modifier);
  }
  const ValueId result = graph != nullptr ? graph->inputs[0].id : e.new_values(1)[0];
  e.add(op, std::move(inputs), {result});
  if (graph == nullptr) return result;
  e.splice(*graph);
  return graph->outputs[0].id;
}

void flex_attention(Expansion& e) {
  static const Operator kScores{flex_scores};
  static const Operator kSoftmax{[](Lowering& c) { c.set(c.input(0, 4).softmax(3)); }};
  static const Operator kValues{[](Lowering& c) {
    c.set(weighted_values(c.input(0, 4), c.input(1, 4).cast(c.input(0).dtype())).cast(c.input(1).dtype()));
  }};
  const ValueId scores = add_modified(e, kScores, e.node.inputs, "score_mod");
  const ValueId weights = add_modified(e, kSoftmax, {scores}, "prob_mod");
  e.add(kValues, {weights, e.node.inputs[2]}, e.node.outputs);
}

void rotary_embedding(Lowering& c) {
  const bool is_merged = c.input(0).rank() == 3;
  const Expr x = is_merged ? split_heads(c.input(0), c.node.get<int64_t>("num_heads")) : c.input(0, 4);
  const Dim rotated = c.node.flag("rotary_embedding_dim") ? c.node.get<int64_t>("rotary_embedding_dim") : x.size(3);
  const auto table = [&](size_t index) {
    return (c.node.has_input(3) ? c.input(index, 2).take(0, c.input(3, 2)) : c.input(index, 3)).unsqueeze(1);
  };
  const Expr y = rotate(c, x, table(1), table(2), rotated, c.node.flag("interleaved"));
  c.set(is_merged ? merge_heads(y) : y);
}

}  // namespace

Expr split_heads(const Expr& x, int64_t heads) {
  require(heads > 0, "the number of heads is {}, expected 1 or more", heads);
  return x.regroup(2, 1, {heads, floor_div(x.size(2), heads)}).transpose({0, 2, 1, 3});
}

Expr merge_heads(const Expr& x) { return x.transpose({0, 2, 1, 3}).regroup(2, 2, {x.size(1) * x.size(3)}); }

double score_scale(const Lowering& c, const Expr& queries) {
  const double given = c.node.get("scale", 0.0);
  return given != 0 ? given : 1 / std::sqrt(static_cast<double>(c.assume.pin(queries.size(-1))));
}

Expr attend(const Lowering& c, const Attending& a) {
  if (!fits_one_kernel(c, a)) return weighted_values(score_stages(c, a).back(), a.values).cast(a.queries.dtype());
  const Shape scores{a.queries.size(0), a.queries.size(1), a.queries.size(2), a.keys.size(2)};
  const ir::Value bias = a.bias ? a.bias->broadcast(scores).value() : nullptr;
  const ir::Attention how{a.scale, a.bias.has_value(), a.causal_offset, /*zero_nan_weights=*/false};
  return a.queries.with(a.queries.builder().attention(a.queries.value(), a.keys.value(), a.values.value(), bias, how));
}

Expr rotate(const Lowering& c, const Expr& x, const Expr& cosines, const Expr& sines, const Dim& width,
            bool interleaved) {
  const Dim half = floor_div(width, 2);
  c.expect_size("the rotated width", width, 2 * half);
  c.expect_not_negative("the part of a head that is not rotated", x.size(3) - width);
  c.expect_size("the width of the cosines", cosines.size(3), half);
  const int pair_axis = interleaved ? 4 : 3;
  const Expr pairs = x.slice(3, 0, width).regroup(3, 1, pair_axis == 4 ? Shape{half, 2} : Shape{2, half}).widened();
  const Expr signs = c.integers({-1, 1}).cast(pairs.dtype()).along(pair_axis, 5);
  const Expr turned = pairs * cosines.widened().unsqueeze(pair_axis) +
                      pairs.reverse(pair_axis) * (sines.widened().unsqueeze(pair_axis) * signs);
  return concat({turned.cast(x.dtype()).regroup(3, 2, {width}), x.slice(3, width, x.size(3) - width)}, 3);
}

void add_attention(Registry& registry) {
  registry.add("Attention", attention);
  registry.add("RotaryEmbedding", rotary_embedding);
  registry.add_expanded("ai.onnx.preview.FlexAttention", flex_attention);
}

}  // namespace glowplug::importer
