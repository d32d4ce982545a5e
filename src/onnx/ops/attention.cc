#include "onnx/ops/attention.h"

#include <array>
#include <cmath>
#include <limits>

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

// For soft caps, and for callers that want to see the scores.
Expr attend_in_steps(Lowering& c, const Attending& a) {
  const Dim heads = a.queries.size(1);
  const Expr keys = for_each_query_head(a.keys, heads).transpose({0, 1, 3, 2});
  const Expr raw = matmul(a.queries, keys, a.queries.widened().dtype()) * a.scale;
  const double cap = c.node.get<double>("softcap");
  const Expr capped = cap > 0 ? tanh(raw / cap) * cap : raw;
  Expr biased = a.bias ? capped + a.bias->cast(capped.dtype()) : capped;
  if (a.causal_offset) {
    biased = where(c.iota(keys.size(3)) <= c.iota(raw.size(2)).unsqueeze(1) + *a.causal_offset, biased, kMinusInfinity);
  }
  const Expr weights = biased.softmax(3);
  const int64_t shown = c.node.get<int64_t>("qk_matmul_output_mode");
  require(shown >= 0 && shown <= 3, "qk_matmul_output_mode is {}, expected 0 to 3", shown);
  c.set(3, std::array{raw, capped, biased, weights}[shown].cast(a.queries.dtype()));
  return matmul(weights.cast(a.values.dtype()), for_each_query_head(a.values, heads));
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
  a.scale = c.node.has("scale") ? c.node.get<double>("scale") : default_scale(c, a.queries);
  a.bias = attention_bias(c, a.keys.size(2));
  if (c.node.flag("is_causal")) a.causal_offset = c.node.has_input(4) ? c.input(4).size(2) : 0;

  const bool is_plain =
      c.node.get<double>("softcap") <= 0 && !c.node.has_output(3) && a.values.dtype() == a.queries.dtype();
  const Expr result = (is_plain ? attend(a) : attend_in_steps(c, a)).cast(a.queries.dtype());
  c.set(is_merged ? merge_heads(result) : result);
}

void rotary_embedding(Lowering& c) {
  const bool is_merged = c.input(0).rank() == 3;
  const Expr x = is_merged ? split_heads(c.input(0), c.node.get<int64_t>("num_heads")) : c.input(0, 4);
  const Dim rotated = c.node.flag("rotary_embedding_dim") ? c.node.get<int64_t>("rotary_embedding_dim") : x.size(3);
  const auto table = [&](size_t index) {
    return (c.node.has_input(3) ? c.input(index, 2).take(0, c.input(3, 2)) : c.input(index, 3)).unsqueeze(1);
  };
  const Expr y = rotate(c, x, table(1), table(2), rotated);
  c.set(is_merged ? merge_heads(y) : y);
}

}  // namespace

Expr split_heads(const Expr& x, int64_t heads) {
  require(heads > 0, "the number of heads is {}, expected 1 or more", heads);
  return x.regroup(2, 1, {heads, floor_div(x.size(2), heads)}).transpose({0, 2, 1, 3});
}

Expr merge_heads(const Expr& x) { return x.transpose({0, 2, 1, 3}).regroup(2, 2, {x.size(1) * x.size(3)}); }

double default_scale(const Lowering& c, const Expr& queries) {
  return 1 / std::sqrt(static_cast<double>(c.assume.pin(queries.size(3))));
}

Expr attend(const Attending& a) {
  const Shape scores{a.queries.size(0), a.queries.size(1), a.queries.size(2), a.keys.size(2)};
  const ir::Value bias = a.bias ? a.bias->broadcast(scores).value() : nullptr;
  const ir::Attention how{a.scale, a.bias.has_value(), a.causal_offset, /*zero_nan_weights=*/false};
  return a.queries.with(a.queries.builder().attention(a.queries.value(), a.keys.value(), a.values.value(), bias, how));
}

Expr rotate(const Lowering& c, const Expr& x, const Expr& cosines, const Expr& sines, const Dim& width) {
  const Dim half = floor_div(width, 2);
  c.expect_size("the rotated width", width, 2 * half);
  c.expect_not_negative("the part of a head that is not rotated", x.size(3) - width);
  c.expect_size("the width of the cosines", cosines.size(3), half);
  const int pair_axis = c.node.flag("interleaved") ? 4 : 3;
  const Expr pairs = x.slice(3, 0, width).regroup(3, 1, pair_axis == 4 ? Shape{half, 2} : Shape{2, half}).widened();
  const Expr signs = c.integers({-1, 1}).cast(pairs.dtype()).along(pair_axis, 5);
  const Expr turned = pairs * cosines.widened().unsqueeze(pair_axis) +
                      pairs.reverse(pair_axis) * (sines.widened().unsqueeze(pair_axis) * signs);
  return concat({turned.cast(x.dtype()).regroup(3, 2, {width}), x.slice(3, width, x.size(3) - width)}, 3);
}

void add_attention(Registry& registry) {
  registry.add("Attention", attention);
  registry.add("RotaryEmbedding", rotary_embedding);
}

}  // namespace glowplug::importer
