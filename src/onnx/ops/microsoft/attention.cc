#include "onnx/ops/attention.h"

#include <cmath>

#include "onnx/ops/families.h"
#include "onnx/ops/quantization.h"

namespace glowplug::importer {
namespace {

void refuse_if(bool is_asked, std::string_view what) {
  if (is_asked) fail(ErrorKind::kUnsupported, "{} is not supported", what);
}

// A mask is each sequence's length, perhaps followed by each one's start, or a flag for each key or each score.
Expr visible_keys(const Lowering& c, const Expr& mask, const Attending& a) {
  if (mask.rank() == 2) return (mask > 0).regroup(1, 0, {1, 1});
  if (mask.rank() == 3) return (mask > 0).unsqueeze(1);
  refuse_if(mask.rank() != 1, fmt::format("a mask of rank {}", mask.rank()));
  const Dim batch = a.keys.size(0);
  const Expr key = c.iota(a.keys.size(2)).cast(mask.dtype());
  if (c.assume.equal(mask.size(0), batch)) return key < mask.along(0, 4);
  c.expect_size("the size of the mask", mask.size(0), 2 * batch);
  return (key < mask.slice(0, 0, batch).along(0, 4)) & (key >= mask.slice(0, batch, batch).along(0, 4));
}

// What Attention and MultiHeadAttention do once they have their heads, with any past among the keys.
Expr attend_masked(const Lowering& c, Attending a, size_t mask_input, std::optional<Expr> bias) {
  a.scale = score_scale(c, a.queries);
  if (c.node.flag("unidirectional")) a.causal_offset = a.keys.size(2) - a.queries.size(2);
  if (c.node.has_input(mask_input)) {
    const Expr masked =
        where(visible_keys(c, c.input(mask_input), a), a.queries.like(0), c.node.get("mask_filter_value", -10000.0));
    bias = bias ? *bias + masked : masked;
  }
  a.bias = bias;
  return merge_heads(attend(c, a));
}

// From the queries, keys and values side by side. Past and present are [2, batch, heads, length, width].
void attend_projected(Lowering& c, const Expr& projected, size_t mask_input, size_t past_input,
                      const std::optional<Expr>& bias) {
  refuse_if(c.node.flag("do_rotary"), "do_rotary");
  refuse_if(c.node.flag("past_present_share_buffer"), "past_present_share_buffer");
  const Shape sizes = c.node.has("qkv_hidden_sizes") ? to_shape(c.node.get<Extents>("qkv_hidden_sizes"))
                                                     : Shape(3, floor_div(projected.size(2), 3));
  require(sizes.size() == 3, "qkv_hidden_sizes has {} sizes, expected 3", sizes.size());
  c.expect_size("the width of the weights", projected.size(2), sizes[0] + sizes[1] + sizes[2]);
  const auto heads = [&](const Dim& start, const Dim& size) {
    return split_heads(projected.slice(2, start, size), c.positive("num_heads"));
  };
  Attending a{heads(0, sizes[0]), heads(sizes[0], sizes[1]), heads(sizes[0] + sizes[1], sizes[2])};
  if (c.node.has_input(past_input)) {
    a.keys = concat({c.input(past_input, 5).at(0, 0), a.keys}, 2);
    a.values = concat({c.input(past_input, 5).at(0, 1), a.values}, 2);
  }
  c.set(attend_masked(c, a, mask_input, bias));
  if (c.node.has_output(1)) c.set(1, stack({a.keys, a.values}, 0));
}

void projecting_attention(Lowering& c) {
  const Expr product = matmul(c.input(0, 3), c.input(1, 2));
  attend_projected(c, c.node.has_input(2) ? product + c.input(2, 1) : product, 3, 4, c.optional_input(5));
}

void quantized_attention(Lowering& c) {
  const Expr product = real_product(quantized_input(c, 0, 3, 6), quantized_input(c, 1, 4, 7));
  attend_projected(c, product.cast(c.input(2).dtype()) + c.input(2, 1), 5, 8, {});
}

// The three may be packed into the query, or the last two into the key, as [batch, length, heads, 3 or 2, width].
Expr heads_of(const Lowering& c, size_t index, Dim& bias_start) {
  const size_t holder = c.input(0).rank() == 5 ? 0 : index > 0 && c.input(1).rank() == 5 ? 1 : index;
  const Expr given = c.input(holder);
  if (given.rank() == 4) return given;  // projected earlier, with its bias
  Expr x = given.rank() == 5 ? given.at(3, index - holder).regroup(2, 2, {given.size(2) * given.size(4)})
                             : c.input(holder, 3);
  if (c.node.has_input(3)) x = x + c.input(3, 1).slice(0, bias_start, x.size(2));
  bias_start = bias_start + x.size(2);
  return split_heads(x, c.positive("num_heads"));
}

void multi_head_attention(Lowering& c) {
  refuse_if(c.node.has_input(8) || c.node.has_input(9), "a past that shares its buffer with the present");
  Dim bias_start = 0;
  Attending a{heads_of(c, 0, bias_start), heads_of(c, 1, bias_start), heads_of(c, 2, bias_start)};
  if (c.node.has_input(6)) a.keys = concat({c.input(6, 4), a.keys}, 2);
  if (c.node.has_input(7)) a.values = concat({c.input(7, 4), a.values}, 2);
  c.set(attend_masked(c, a, 4, c.optional_input(5)));
  c.set(1, a.keys);
  c.set(2, a.values);
}

Expr rotate_at(const Lowering& c, const Expr& x, const Expr& positions, size_t first_table, bool interleaved) {
  const Expr cosines = c.input(first_table, 2);
  const Dim width =
      c.node.flag("rotary_embedding_dim") ? c.node.get<int64_t>("rotary_embedding_dim") : 2 * cosines.size(1);
  const auto rows = [&](size_t table) {
    return c.input(table, 2).slice(1, 0, floor_div(width, 2)).take(0, positions).unsqueeze(1);
  };
  return rotate(c, x, rows(first_table), rows(first_table + 1), width, interleaved);
}

void rotate_by_position(Lowering& c) {
  refuse_if(c.node.flag("is_packed_batching"), "is_packed_batching");
  const Expr given = c.input(0);
  const bool is_merged = given.rank() == 3;
  const auto head_count = [&] {
    return c.node.flag("num_heads") ? c.positive("num_heads")
                                    : c.assume.pin(floor_div(given.size(2), 2 * c.input(2, 2).size(1)));
  };
  const Expr x = is_merged ? split_heads(given, head_count()) : c.input(0, 4);
  const Expr positions = c.input(1).rank() == 2 ? c.input(1) : c.input(1).scalar() + c.iota(x.size(2)).unsqueeze(0);
  const Expr y = rotate_at(c, x, positions, 2, c.node.flag("interleaved"));
  c.set(is_merged ? merge_heads(y) : y);
}

Attending grouped_heads(const Lowering& c) {
  const int64_t heads = c.positive("num_heads");
  const int64_t groups = c.positive("kv_num_heads");
  if (c.node.has_input(1))
    return {split_heads(c.input(0, 3), heads), split_heads(c.input(1, 3), groups), split_heads(c.input(2, 3), groups)};
  const Expr all = split_heads(c.input(0, 3), heads + 2 * groups);
  return {all.slice(1, 0, heads), all.slice(1, heads, groups), all.slice(1, heads + groups, groups)};
}

// A sink takes a share of the softmax, as a key of zeros with a bias would, and adds nothing.
void add_sink(const Lowering& c, Attending& a) {
  const Shape column{a.queries.size(0), a.queries.size(1), a.queries.size(2), 1};
  const Expr sink = c.node.has_input(11) ? c.input(11, 1).along(1, 4) : a.queries.like(0);
  a.bias = concat({a.bias->broadcast(joined(part_of(column, 0, 3), {a.keys.size(2)})), sink.broadcast(column)}, 3);
  a.keys = a.keys.pad(2, 0, 1, a.keys.like(0));
  a.values = a.values.pad(2, 0, 1, a.values.like(0));
}

// Each sequence has a length of its own, so its new keys go to a place of their own in the cache.
void group_query_attention(Lowering& c) {
  for (size_t i = 12; i < c.node.inputs.size(); ++i) refuse_if(c.node.has_input(i), fmt::format("input {}", i));
  Attending a = grouped_heads(c);
  const Dim fresh = a.queries.size(2);
  const Dim total = c.size(6);
  const Expr lengths = c.input(5).flatten().cast(DType::kInt64).unsqueeze(1) + 1;
  const Expr positions = where(equal(c.integer(total), fresh), 0, lengths - fresh) + c.iota(fresh);
  if (c.node.flag("do_rotary")) {
    for (Expr* x : {&a.queries, &a.keys}) {
      *x = rotate_at(c, *x, c.optional_input(9).value_or(positions), 7, c.node.flag("rotary_interleaved"));
    }
  }
  const auto cached = [&](size_t output, const Expr& x) {
    const Expr past = c.node.has_input(2 + output) ? c.input(2 + output, 4) : x.slice(2, 0, 0);
    const Expr room = c.assume.less(total, past.size(2)) ? past : past.pad(2, 0, total - past.size(2), x.like(0));
    const Expr present = room.put_along(2, positions.unsqueeze(1).unsqueeze(3), x);
    c.set(output, present);
    return present.slice(2, 0, total);
  };
  a.keys = cached(1, a.keys);
  a.values = cached(2, a.values);

  const Expr age = positions.unsqueeze(1).unsqueeze(3) - c.iota(total);
  const int64_t window = c.node.get<int64_t>("local_window_size", -1);
  const Expr given = c.node.has_input(10) ? c.input(10, 4).slice(3, 0, total) : a.queries.like(0);
  a.bias = where(window < 0 ? age >= 0 : (age >= 0) & (age < Dim(window)), given, -INFINITY);
  a.scale = score_scale(c, a.queries);
  a.soft_cap = c.node.get("softcap", 0.0);
  if (c.node.has_input(11) || c.node.get<int64_t>("smooth_softmax", 0) == 1) add_sink(c, a);
  c.set(merge_heads(attend(c, a)));
}

}  // namespace

void add_microsoft_attention(Registry& registry) {
  registry.add("com.microsoft.Attention", projecting_attention);
  registry.add("com.microsoft.QAttention", quantized_attention);
  registry.add("com.microsoft.MultiHeadAttention", multi_head_attention);
  registry.add("com.microsoft.GroupQueryAttention", group_query_attention);
  registry.add("com.microsoft.RotaryEmbedding", rotate_by_position);
}

}  // namespace glowplug::importer
