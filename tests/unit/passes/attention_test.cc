#include <limits>

#include "unit/passes/simplify_fixture.h"

namespace glowplug::passes {
namespace {

using ir::count_of;
using ir::Value;
using enum ir::ElementOp;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kLowest = std::numeric_limits<float>::lowest();

struct AttentionRule : SimplifyTest {
  Value q = heads(input({batch, length, 32}));
  Value k = heads(input({batch, length, 32}));
  Value v = heads(input({batch, length, 32}));
  ir::Graph graph;

  Value heads(Value x) {
    return builder.transpose(builder.reshape(x, {batch, length, floor_div(x->shape[2], 8), 8}), {0, 2, 1, 3});
  }
  Value scores(Value queries, Value keys) { return builder.product(queries, builder.transpose(keys, {0, 1, 3, 2})); }
  Value softmax(Value x) { return builder.softmax(x, {x->rank() - 1, false}); }
  Value attend(Value logits) { return builder.product(softmax(logits), v); }
  Value flat(Value x) { return builder.reshape(x, {batch * 4, x->shape[2], x->shape[3]}); }
  Value padding() { return input({batch, 1, 1, length}); }
  Value visible(int64_t offset) {
    Value rows = builder.reshape(map(kAdd, builder.iota(length), integers({offset})), {length, 1});
    return map(kLessEqual, builder.iota(length), rows);
  }

  // The Attention node that `output` becomes, with no softmax left beside it.
  const ir::Node& raised(Value output) {
    graph = simplified({output});
    const auto found =
        std::ranges::find_if(graph.nodes, [](const auto& node) { return node->template is<ir::Attention>(); });
    if (found == graph.nodes.end() || count_of(graph, "softmax") > 0) throw std::runtime_error(ir::to_string(graph));
    return **found;
  }
  const ir::Attention& how(Value output) { return *raised(output).as<ir::Attention>(); }
};

TEST_F(AttentionRule, TakesTheScaleFromAnywhere) {
  Value half = number(0.5);
  EXPECT_EQ(how(attend(map(kDiv, scores(q, k), number(4)))).scale, 0.25);
  EXPECT_EQ(how(attend(scores(map(kMul, q, half), map(kMul, half, k)))).scale, 0.25);
  EXPECT_EQ(how(attend(scores(heads(map(kMul, input({batch, length, 32}), half)), k))).scale, 0.5);
  EXPECT_EQ(count_of(graph, "mul"), 0);
  EXPECT_EQ(how(attend(scores(map(kMul, q, number(-1)), k))).scale, 1);
}

TEST_F(AttentionRule, KeepsAPaddingMaskAsABroadcast) {
  const ir::Node& node = raised(attend(map(kAdd, padding(), scores(q, k))));
  EXPECT_EQ(ir::without_broadcast(node.operands.at(3))->shape, (Shape{batch, 1, 1, length}));
  EXPECT_FALSE(how(attend(map(kAdd, scores(q, k), number(0)))).has_bias);
}

TEST_F(AttentionRule, RecoversKeysThatWereFlattenedToTranspose) {
  Value turned = builder.reshape(builder.transpose(flat(k), {0, 2, 1}), {batch, 4, 8, length});
  const ir::Node& node = raised(attend(builder.product(q, map(kMul, turned, number(0.5)))));
  EXPECT_EQ(node.operands[1]->fingerprint, k->fingerprint);
}

TEST_F(AttentionRule, ZeroesRowsThatAreMaskedInFull) {
  Value weights = softmax(map(kAdd, scores(q, k), select(visible(-2), number(0), number(-kInfinity))));
  const ir::Attention& attention = how(builder.product(select(map(kIsNan, weights), number(0), weights), v));
  EXPECT_TRUE(attention.zero_nan_weights);
  EXPECT_EQ(attention.causal_offset, Dim(-2));
}

TEST_F(AttentionRule, SplitsTheHeadsOfRankThreeProducts) {
  Value logits = builder.product(flat(q), builder.transpose(flat(k), {0, 2, 1}));
  Value masked = flat(map(kAdd, builder.reshape(logits, {batch, 4, length, length}), padding()));
  for (Value each : {logits, masked}) {
    EXPECT_EQ(raised(builder.product(softmax(each), flat(v))).operands[1]->fingerprint, k->fingerprint);
  }
}

TEST_F(AttentionRule, FindsGroupedHeads) {
  const auto repeated = [&] {
    Value shared = builder.reshape(heads(input({batch, length, 16})), {batch, 2, 1, length, 8});
    return builder.reshape(builder.broadcast(shared, {batch, 2, 2, length, 8}), {batch, 4, length, 8});
  };
  EXPECT_EQ(raised(attend(scores(q, repeated()))).operands[1]->shape[1], 4);
  v = repeated();
  EXPECT_EQ(raised(attend(scores(q, repeated()))).operands[1]->shape[1], 2);
}

TEST_F(AttentionRule, FindsCausalMasks) {
  Value lower = builder.constant(run(builder.broadcast(visible(0), {1, 1, length, length})));
  Value stored = builder.slice(lower, {0, 0, 0, 0}, {1, 1, 1, 1}, {1, 1, length, length});
  Value hidden = map(kNot, visible(0));
  for (Value logits :
       {map(kAdd, scores(q, k), select(visible(0), number(0), number(kLowest))),
        map(kAdd, scores(q, k), map(kMul, builder.cast(hidden, DType::kFloat32), number(kLowest))),
        select(hidden, number(-kInfinity), scores(q, k)), select(stored, scores(q, k), number(kLowest))}) {
    const ir::Attention& attention = how(attend(logits));
    EXPECT_EQ(attention.causal_offset, Dim(0));
    EXPECT_FALSE(attention.has_bias);
  }
}

TEST_F(AttentionRule, KeepsAsABiasWhatIsNotQuiteCausal) {
  const auto masked = [&](Value condition, double fill) {
    return map(kAdd, scores(q, k), select(condition, number(0), number(fill)));
  };
  for (Value logits : {masked(visible(0), -10000), masked(map(kNot, visible(-1)), -kInfinity),
                       map(kAdd, masked(visible(0), kLowest), padding())}) {
    EXPECT_FALSE(how(attend(logits)).causal_offset);
  }
}

TEST_F(AttentionRule, TakesAMaskedFillWithAnyCondition) {
  Value is_padding = map(kLess, padding(), number(0));
  const ir::Node& node = raised(attend(select(is_padding, number(-1e9), map(kDiv, scores(q, k), number(4)))));
  EXPECT_EQ(node.as<ir::Attention>()->fill, -1e9);
  EXPECT_EQ(ir::without_broadcast(node.operands.at(3))->shape, (Shape{batch, 1, 1, length}));
  EXPECT_EQ(how(attend(select(visible(-1), scores(q, k), number(kLowest)))).fill, kLowest);
  EXPECT_EQ(how(attend(select(is_padding, number(kLowest), map(kAdd, scores(q, k), padding())))).fill, kLowest);
}

TEST_F(AttentionRule, LeavesWhatIsNotAttention) {
  Value logits = scores(q, k);
  EXPECT_EQ(count_of(simplified({attend(logits), softmax(logits)}), "attention"), 0);
  EXPECT_EQ(count_of(simplified({attend(logits), logits}), "attention"), 0);
  EXPECT_EQ(count(builder.product(builder.softmax(logits, {2, false}), v), "attention"), 0);
  EXPECT_EQ(count(builder.product(builder.softmax(logits, {3, true}), v), "attention"), 0);
  EXPECT_EQ(count(attend(map(kMul, map(kAdd, logits, padding()), number(2))), "attention"), 0);
  EXPECT_EQ(count(attend(map(kTanh, logits)), "attention"), 0);
  EXPECT_EQ(count(attend(select(visible(-1), map(kAdd, logits, padding()), number(-4))), "attention"), 0);
}

}  // namespace
}  // namespace glowplug::passes
