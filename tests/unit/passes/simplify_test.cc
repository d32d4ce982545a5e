#include <limits>
#include <numbers>

#include "unit/passes/simplify_fixture.h"

namespace glowplug::passes {
namespace {

using ir::count_of;
using ir::Value;
using enum ir::ElementOp;

struct Simplify : SimplifyTest {
  Value x = input({batch, length, 8});

  Value mean(Value value, int axis = 2) { return builder.reduce(value, {ir::Reduction::kMean, {axis}}); }
  Value root_mean_square(Value value, int axis = 2) {
    return map(kSqrt, map(kAdd, mean(map(kPow, value, number(2)), axis), number(1e-5)));
  }
  Value erf_gate(Value value, double divisor = std::numbers::sqrt2) {
    return map(kAdd, map(kErf, map(kDiv, value, number(divisor))), number(1));
  }
  Value linear(int64_t columns) { return map(kAdd, weights({columns}), builder.product(x, weights({8, columns}))); }
};

TEST_F(Simplify, DropsIdentitiesButKeepsTheSignOfZero) {
  Value same = map(kSub, map(kAdd, number(-0.0), map(kDiv, map(kMul, number(1), x), number(1))), number(0));
  EXPECT_EQ(simplified({same}).nodes.size(), 1);
  EXPECT_EQ(count(map(kAdd, x, number(0)), "add"), 1);
  EXPECT_EQ(count(map(kDiv, number(1), x), "div"), 1);
}

TEST_F(Simplify, DropsARangeTestThatAlwaysHolds) {
  Value rows = builder.reshape(builder.iota(length), {length, 1});
  Value keys = input({length}, DType::kBool);
  EXPECT_EQ(count(map(kAnd, map(kLessEqual, integers({0}), rows), keys), "bit_and"), 0);
  EXPECT_EQ(count(map(kAnd, map(kLessEqual, integers({1}), rows), keys), "bit_and"), 1);
}

TEST_F(Simplify, ExpandsPowers) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  Value edges = floats({6}, {-kInfinity, -2, -0.0, 0, 3, kInfinity});
  for (const double exponent : {1.0, 2.0, 3.0, 4.0, -1.0, 0.5, -0.5})
    EXPECT_EQ(count(map(kPow, edges, number(exponent)), "pow"), 0);
  EXPECT_EQ(count(map(kPow, edges, number(2.5)), "pow"), 1);
}

TEST_F(Simplify, MakesAFewFiltersForEachChannelDepthwise) {
  const auto groups_with = [&](int64_t filters) {
    const ir::Graph graph = simplified(
        {builder.convolution(input({batch, 3, length}), weights({filters, 1, 3}), {{{1}, {1}, {1}}, 3}, {length})});
    return graph.outputs[0]->as<ir::Convolution>()->groups;
  };
  EXPECT_EQ(groups_with(6), 6);
  EXPECT_EQ(groups_with(12), 12);
  EXPECT_EQ(groups_with(48), 3);
}

TEST_F(Simplify, RaisesGeluInAnyOrder) {
  Value y = map(kMul, x, number(3));
  Value half = number(0.5);
  for (Value gelu : {map(kMul, map(kMul, y, erf_gate(y)), half), map(kMul, erf_gate(y), map(kMul, half, y)),
                     map(kMul, y, map(kDiv, erf_gate(y), number(2)))}) {
    const ir::Graph graph = simplified({gelu});
    EXPECT_EQ(count_of(graph, "gelu"), 1);
    EXPECT_EQ(count_of(graph, "erf"), 0);
  }
}

TEST_F(Simplify, RaisesTanhGelu) {
  const auto with_inner = [&](Value inner) {
    return map(kMul, map(kMul, x, number(0.5)), map(kAdd, number(1), map(kTanh, inner)));
  };
  const auto cubic = [&](double weight) {
    return map(kMul, number(0.7978845608), map(kAdd, x, map(kMul, map(kPow, x, number(3)), number(weight))));
  };
  Value factored =
      map(kMul, map(kMul, x, number(0.7978845608)), map(kAdd, number(1), map(kMul, map(kMul, number(0.044715), x), x)));
  EXPECT_EQ(count(with_inner(cubic(0.044715)), "gelu_tanh"), 1);
  EXPECT_EQ(count(with_inner(factored), "gelu_tanh"), 1);
  EXPECT_EQ(count(with_inner(cubic(0.0447)), "gelu_tanh"), 0);
}

TEST_F(Simplify, LeavesWhatOnlyLooksLikeGelu) {
  EXPECT_EQ(count(map(kMul, map(kMul, x, erf_gate(x, 1.414)), number(0.5)), "gelu"), 0);
  EXPECT_EQ(count(map(kMul, map(kMul, x, erf_gate(x)), number(0.6)), "gelu"), 0);
  EXPECT_EQ(count(map(kMul, map(kMul, x, erf_gate(input(x->shape))), number(0.5)), "gelu"), 0);
}

TEST_F(Simplify, RaisesLayerAndRmsNorms) {
  Value centred = map(kSub, x, mean(x));
  const ir::Graph layer = simplified({map(kDiv, centred, root_mean_square(centred))});
  ASSERT_EQ(layer.nodes.size(), 2);
  EXPECT_TRUE(layer.outputs[0]->as<ir::Normalize>()->centred);
  const ir::Graph rms = simplified({map(kMul, map(kDiv, number(1), root_mean_square(x)), x)});
  ASSERT_EQ(rms.nodes.size(), 2);
  EXPECT_FALSE(rms.outputs[0]->as<ir::Normalize>()->centred);
}

TEST_F(Simplify, LeavesWhatOnlyLooksLikeANorm) {
  Value centred_elsewhere = map(kSub, x, mean(x, 1));
  EXPECT_EQ(count(map(kDiv, centred_elsewhere, root_mean_square(centred_elsewhere)), "sub"), 1);
  EXPECT_EQ(count(map(kDiv, x, root_mean_square(map(kSub, x, mean(x)))), "normalize"), 0);
  Value square = input({4, 4});
  EXPECT_EQ(count(map(kDiv, square, builder.reshape(root_mean_square(square, 1), {4})), "normalize"), 0);
}

TEST_F(Simplify, KeepsTheOriginsOfWhatItMerges) {
  builder.set_origins({std::make_shared<ir::Origin>("Erf", "gate")});
  Value gate = erf_gate(x);
  builder.set_origins({std::make_shared<ir::Origin>("Mul", "product")});
  EXPECT_EQ(simplified({map(kMul, map(kMul, x, gate), number(0.5))}).outputs[0]->origins.size(), 2);
}

TEST_F(Simplify, MergesSiblingProducts) {
  const ir::Graph graph = simplified({linear(160), builder.product(x, weights({8, 4})), linear(12)});
  EXPECT_EQ(count_of(graph, "product"), 1);
  EXPECT_EQ(count_of(graph, "add"), 1);
  EXPECT_EQ(count_of(graph, "slice"), 3);
}

TEST_F(Simplify, KeepsABiasApartFromAProductWithOtherUsers) {
  Value product = builder.product(x, weights({8, 4}));
  EXPECT_EQ(count_of(simplified({product, map(kAdd, product, weights({4})), linear(4)}), "product"), 1);
}

TEST_F(Simplify, LeavesProductsThatAreNotSiblings) {
  Value by_input = builder.product(x, input({8, 4}));
  Value of_other = builder.product(map(kNeg, x), weights({8, 4}));
  EXPECT_EQ(count_of(simplified({linear(4), by_input, of_other}), "product"), 3);
}

TEST_F(Simplify, ComputesOnlyTheTokenThatIsKept) {
  Value tokens = input({batch, length, 8});
  Value heads = builder.transpose(builder.reshape(tokens, {batch, length, 2, 4}), {0, 2, 1, 3});
  Value mixed = builder.attention(heads, heads, heads, input({batch, 2, length, length}), {0.5, true, Dim(0), false});
  Value sum = map(kAdd, tokens, builder.reshape(builder.transpose(mixed, {0, 2, 1, 3}), {batch, length, 8}));
  Value y = map(kAdd, sum, builder.product(builder.normalize(sum, {{2}, 1e-5, true}), weights({8, 8})));
  const auto rows_of_attention = [&](const std::vector<Value>& outputs) {
    const ir::Graph graph = simplified(outputs);
    return (*std::ranges::find_if(graph.nodes, &ir::Node::is<ir::Attention>))->shape[2];
  };
  Value last = builder.slice_axis(y, 1, length - 1, 1);
  EXPECT_EQ(rows_of_attention({last}), 1);
  EXPECT_EQ(rows_of_attention({last, builder.slice_axis(y, 1, 0, 1)}), length);
  EXPECT_EQ(rows_of_attention({last, sum}), length);
  EXPECT_EQ(rows_of_attention({builder.slice_axis(builder.softmax(y, {1, false}), 1, 0, 1)}), length);
}

TEST_F(Simplify, ReadsRotatedSlicesInOnePass) {
  Value y = input({batch, length, 10});
  const auto columns = [&](int start, int size) { return builder.slice_axis(y, 2, start, size); };
  const auto rows = [&](const Dim& start, const Dim& size) { return builder.slice_axis(y, 1, start, size); };
  EXPECT_EQ(count(builder.concat({map(kNeg, columns(5, 4)), columns(1, 4)}, 2), "concat"), 0);
  EXPECT_EQ(count(builder.concat({columns(5, 5), columns(0, 5)}, 2), "concat"), 0);
  EXPECT_EQ(count(builder.concat({rows(2, length - 2), rows(0, 2)}, 1), "concat"), 0);
  EXPECT_EQ(count(builder.concat({columns(6, 4), columns(1, 4)}, 2), "concat"), 1);
  EXPECT_EQ(count(builder.concat({columns(5, 4), map(kNeg, columns(1, 4))}, 2), "concat"), 1);
}

TEST_F(Simplify, HandlesADeepGraph) {
  constexpr int kLayers = 2000;
  Value y = input({1});
  for (int layer = 0; layer < kLayers; ++layer) y = map(kMul, map(kMul, y, erf_gate(y)), number(0.5));
  EXPECT_EQ(count(y, "gelu"), kLayers);
}

}  // namespace
}  // namespace glowplug::passes
