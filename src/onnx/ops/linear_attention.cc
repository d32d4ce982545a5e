#include "onnx/ops/attention.h"
#include "onnx/ops/families.h"
#include "onnx/recurrence.h"

namespace glowplug::importer {
namespace {

// The step and the finish have two more inputs: the state, and the time or the stacked results.
enum Input : size_t { kQuery, kKey, kValue, kPastState, kDecay, kBeta, kState, kRows };

// [batch, key heads, key size, value size]
Shape state_shape(const Lowering& c) {
  const int64_t heads = c.positive("kv_num_heads");
  return {c.input(kKey, 3).size(0), heads, floor_div(c.input(kKey).size(2), heads),
          floor_div(c.input(kValue, 3).size(2), heads)};
}

void prepare(Lowering& c) {
  const std::string_view rule = c.node.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  require(c.node.has_input(kDecay) == rule.starts_with("gated") && c.node.has_input(kBeta) == rule.ends_with("delta"),
          "the rule '{}' does not suit its inputs: gated rules take decay, and delta rules take beta", rule);
  c.set(0, c.optional_input(kPastState).value_or(c.input(kQuery).like(0)).widened().broadcast(state_shape(c)));
  c.set(1, c.iota(c.input(kQuery, 3).size(1)));
}

void step(Lowering& c) {
  Expr state = c.input(kState);
  const Dim heads = state.size(1);
  // [batch, groups, 1, the rest]
  const auto now = [&](size_t input, const Dim& groups) {
    const Expr row = c.input(input, 3).take(1, c.input(kRows)).widened();
    return row.regroup(1, 1, {groups, 1, floor_div(row.size(1), groups)});
  };
  const Expr key = now(kKey, heads);
  Expr value = now(kValue, heads);
  if (c.node.has_input(kDecay)) state = state * exp(now(kDecay, heads)).move_axis(3, 2);
  if (c.node.has_input(kBeta)) value = now(kBeta, c.input(kBeta, 3).size(2)) * (value - matmul(key, state));
  state = state + key.move_axis(3, 2) * value;
  const Expr queries = now(kQuery, heads).regroup(2, 2, {floor_div(c.positive("q_num_heads"), heads), state.size(2)});
  c.set(0, state);
  c.set(1, matmul(queries, state) * score_scale(c, queries));
}

void finish(Lowering& c) {
  const Expr query = c.input(kQuery);
  const Shape rows{query.size(1), query.size(0), c.positive("q_num_heads") * state_shape(c)[3]};
  c.set(0, c.input(kRows).reshape(rows).move_axis(0, 1).cast(query.dtype()));
  c.set(1, c.input(kState).cast(c.optional_input(kPastState).value_or(query).dtype()));
}

void expand_linear_attention(Expansion& e) {
  static const Operator kPrepare{prepare};
  static const Operator kStep{step};
  static const Operator kFinish{finish};
  const ValueIds prepared = e.new_values(2);
  e.add(kPrepare, e.node.inputs, prepared);
  e.add(kFinish, e.inputs(kState, add_recurrence(e, kStep, kState, {prepared[0]}, {prepared[1]})), e.node.outputs);
}

}  // namespace

void add_linear_attention(Registry& registry) { registry.add_expanded("LinearAttention", expand_linear_attention); }

}  // namespace glowplug::importer
