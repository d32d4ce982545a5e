#include <functional>
#include <set>

#include "ir/printer.h"
#include "ir/verifier.h"
#include "unit/ir/fixture.h"

namespace glowplug::ir {
namespace {

using enum ElementOp;
using enum DType;
using Elements = std::vector<Dim>;

struct Building : GraphTest {
  Dim batch = assumptions.new_size(2);
  Dim length = assumptions.new_size(7);

  // Columns of a matrix, by a vector of indices.
  Value columns(Value data, Value indices) {
    return builder.gather(data, {indices}, {{{Coordinate::Source::kAxis, 0}, kIndices}},
                          {data->shape[0], indices->shape[0]});
  }
};

TEST_F(Building, SharesEqualNodesOnly) {
  Value x = input({batch, 4});
  EXPECT_EQ(map(kAdd, x, number(1)), map(kAdd, x, number(1)));
  EXPECT_NE(number(0.0), number(-0.0));
  EXPECT_NE(builder.softmax(x, {0, false}), builder.softmax(x, {1, false}));
  EXPECT_NE(x, input({batch, 4}));
}

TEST_F(Building, DropsAndMergesViews) {
  Value x = input({batch, 3, 4});
  EXPECT_EQ(builder.reshape(builder.reshape(x, {batch * 12}), x->shape), x);
  EXPECT_EQ(builder.transpose(builder.transpose(x, {1, 2, 0}), {2, 0, 1}), x);
  EXPECT_EQ(builder.slice_axis(builder.slice_axis(x, 2, 3, 4, -1), 2, 3, 4, -1), x);
  EXPECT_EQ(builder.concat({input({batch, 0, 4}), x}, 1), x);
  EXPECT_EQ(builder.slice_axis(builder.concat({input({batch, 2, 4}), x}, 1), 1, 2, 3), x);
  EXPECT_EQ(builder.cast(x, kFloat32), x);
  EXPECT_EQ(select(builder.scalar(kBool, 0), number(1), x), x);
}

TEST_F(Building, ComputesBeforeBroadcasting) {
  Value sum = map(kAdd, builder.broadcast(input({4}), {batch, length, 4}), input({batch, 1, 1}));
  ASSERT_TRUE(sum->is<Broadcast>());
  EXPECT_EQ(sum->operands[0]->shape, (Shape{batch, 1, 4}));
  EXPECT_TRUE(assumptions.guards().empty());
}

TEST_F(Building, GuardsBroadcastsBetweenSymbols) {
  const Dim same = assumptions.new_size(7);
  const Dim one = assumptions.new_size(1);
  Value x = input({length});
  map(kAdd, x, input({same}));
  Value y = input({one});
  EXPECT_FLOAT_EQ(numbers(map(kAdd, y, x))[6], numbers(x)[6] + numbers(y)[0]);
  EXPECT_EQ(assumptions.describe(), (std::vector<std::string>{"s1 == s2", "s1 != s3", "s3 == 1"}));
}

// Each view is also applied to a fresh input with the same data, where there is nothing to merge it with.
TEST_F(Building, MergedViewsKeepTheirValues) {
  const auto pick = [&](int64_t low, int64_t high) { return std::uniform_int_distribution(low, high)(random); };
  for (int trial = 0; trial < 150; ++trial) {
    Value x = input({pick(1, 3), pick(1, 3), pick(1, 4)});
    for (int step = 0; step < 5; ++step) {
      const int64_t kind = pick(0, 4);
      const int axis = static_cast<int>(pick(0, 2));
      const int64_t size = x->shape[axis].constant();
      const int64_t start = pick(0, size - 1);
      const bool backwards = pick(0, 1) == 1;
      Shape shape = x->shape;
      const auto view = [&](Value value) {
        if (kind == 0) return builder.transpose(value, {axis, (axis + 2) % 3, (axis + 1) % 3});
        if (kind == 1)
          return builder.slice_axis(value, axis, start, backwards ? start / 2 + 1 : size - start, backwards ? -2 : 1);
        if (kind == 2) return builder.reshape(value, {shape[axis], shape[(axis + 1) % 3], shape[(axis + 2) % 3]});
        if (kind == 3) return builder.concat({value, value}, axis);
        shape[axis] = size == 1 ? 3 : size;
        return builder.broadcast(value, shape);
      };
      Value plain = view(feed(run(x)));
      x = view(x);
      ASSERT_EQ(x->shape, plain->shape);
      ASSERT_EQ(numbers(x), numbers(plain));
    }
  }
}

TEST_F(Building, FoldsSmallConstantsAndLeavesLargeOnes) {
  EXPECT_TRUE(map(kSqrt, weights({8, 8}))->is<Constant>());
  Value large = builder.transpose(weights({64, 64}), {1, 0});
  EXPECT_TRUE(large->is<Transpose>() && large->is_constant);
  EXPECT_FALSE(builder.slice_axis(large, 0, batch, 1)->is_constant);
  EXPECT_TRUE(uniform_constant(builder.broadcast(number(3), {batch, 1000000000})));
}

TEST_F(Building, LargeConstantsAtOneAddressHaveTheirOwnFingerprints) {
  const Tensor memory = noise({2000});
  std::set<uint64_t> fingerprints;
  for (int i = 0; i < 20; ++i) {
    Builder fresh(assumptions);
    const Tensor data(kFloat32, {2000}, memory.data(), i % 2 == 0 ? std::make_shared<int>() : nullptr);
    fingerprints.insert(fresh.constant(data)->fingerprint);
  }
  EXPECT_EQ(fingerprints.size(), 20);
  EXPECT_EQ(builder.constant(memory)->fingerprint, Builder(assumptions).constant(memory)->fingerprint);
}

TEST_F(Building, FoldsTheShapeThatExportersGiveExpand) {
  Value shape = builder.concat({integers({batch}), integers({-1}), integers({length})}, 0);
  Value ones = builder.broadcast(builder.scalar(kInt64, 1), {3});
  Value chosen = select(map(kEqual, shape, map(kMul, ones, integers({-1}))), ones, shape);
  EXPECT_EQ(known_elements(chosen), (Elements{batch, 1, length}));
  EXPECT_EQ(known_elements(builder.reduce(chosen, {Reduction::kProduct, {0}})), Elements{batch * length});
  Value picked = builder.gather(chosen, {integers({2, 0, 2})}, {{kIndices}}, {3});
  EXPECT_EQ(known_elements(picked), (Elements{length, batch, length}));
  EXPECT_TRUE(assumptions.guards().empty());
}

TEST_F(Building, FoldedArithmeticMatchesTheInterpreter) {
  const Elements samples{batch, length, batch - length, 0 - batch, length * batch, batch - 2, 3, -2, 0};
  for (const ElementOp op : {kAdd, kSub, kMul, kDiv, kRem, kMod, kMin, kMax, kEqual, kLess, kLessEqual}) {
    for (const Dim& a : samples) {
      for (const Dim& b : samples) {
        Assumptions guards = assumptions;
        Builder folding(guards);
        const auto folded =
            known_elements(folding.map(op, {folding.symbolic(kInt64, {}, {a}), folding.symbolic(kInt64, {}, {b})}));
        ASSERT_TRUE(folded);
        for (const Extents& sizes : {Extents{2, 7}, {0, 1}, {2, 9}, {3, 11}, {5, 4}, {2, 0}}) {
          if (!guards.hold_for(sizes)) continue;
          const auto plain = known_elements(map(op, integers({a.evaluate(sizes)}), integers({b.evaluate(sizes)})));
          ASSERT_EQ(Elements{folded->at(0).evaluate(sizes)}, plain) << a.to_string() << name_of(op) << b.to_string();
        }
      }
    }
  }
}

TEST_F(Building, NarrowCastsFoldOnlyWhileTheyFit) {
  EXPECT_EQ(known_elements(builder.cast(integers({length}), kInt8)), Elements{length});
  EXPECT_FALSE(assumptions.hold_for(Extents{2, 128}));
  Value wrapped = builder.cast(integers({length * 100}), kInt8);
  EXPECT_FALSE(known_elements(wrapped));
  EXPECT_EQ(numbers(wrapped), Numbers{-68});
}

TEST_F(Building, AMaskDoesNotPinItsLength) {
  EXPECT_EQ(numbers(map(kLess, builder.iota(8), integers({length}))), (Numbers{1, 1, 1, 1, 1, 1, 1, 0}));
  EXPECT_TRUE(assumptions.guards().empty());
}

TEST_F(Building, EvenlySpacedGathersAreViews) {
  Value data = input({batch, length});
  const std::vector<Value> spaced{integers({-1}), integers({5, 3, 1}), integers({length - 1}), builder.iota(length - 2),
                                  builder.slice_axis(builder.iota(512), 0, 1, batch)};
  for (Value indices : spaced) {
    EXPECT_TRUE(columns(data, indices)->is_view());
    EXPECT_EQ(numbers(columns(data, indices)), numbers(columns(data, feed(run(indices)))));
  }
  for (const Elements& indices : {Elements{0, 1, 3}, {-1, 0, 1}, {7}, {-8}}) {
    EXPECT_TRUE(columns(data, integers(indices))->is<Gather>());
  }
}

TEST_F(Building, ErrorsSayWhatWasExpected) {
  Value x = input({batch, 3});
  EXPECT_EQ(error_of([&] { map(kSqrt, input({2}, kInt32)); }), "sqrt does not apply to int32 tensors");
  EXPECT_EQ(error_of([&] { map(kAdd, x, integers({1})); }), "add expected operands of one type, got float and int64");
  EXPECT_EQ(error_of([&] { builder.reshape(x, {7}); }),
            "cannot reshape between shapes [2,3] and [7]: expected the same number of elements");
  EXPECT_EQ(error_of([&] { builder.softmax(x, {2, false}); }), "axis 2 is out of range for a tensor of rank 2");
  EXPECT_THROW(map(kAdd, x, input({4})), Error);
  EXPECT_THROW(builder.product(x, x), Error);
  EXPECT_THROW(builder.transpose(x, {0, 0}), Error);
  EXPECT_THROW(builder.slice_axis(x, 1, 2, 2), Error);
  EXPECT_THROW(builder.concat({x, input({3, 3})}, 1), Error);
}

TEST_F(Building, FinishKeepsInputsAndWhatTheOutputsNeed) {
  Value x = input({batch, 3});
  map(kExp, input({1}));
  const Graph graph = std::move(builder).finish({builder.softmax(x, {1, false})});
  EXPECT_EQ(to_string(graph),
            "%0 = input() port=0 : float[s0,3]\n%1 = input() port=1 : float[1]\n"
            "%2 = softmax(%0) axis=1 log=false : float[s0,3]\nreturn %2\n");
}

TEST_F(Building, VerifierFindsBrokenNodes) {
  Value row = input({1, 3});
  const Graph graph = std::move(builder).finish({map(kAdd, input({batch, 3}), row)});
  EXPECT_NO_THROW(verify(graph, assumptions));
  Node& sum = *graph.nodes.back();
  const Node sound = sum;
  for (const auto& damage : std::vector<std::function<void()>>{
           [&] { sum.dtype = kInt32; }, [&] { sum.shape[1] = 4; }, [&] { sum.operands[1] = row; },
           [&] { sum.operands[1] = &sum; }, [&] { sum.operands.pop_back(); }, [&] { sum.is_constant = true; }}) {
    damage();
    EXPECT_THROW(verify(graph, assumptions), Error);
    sum = sound;
  }
}

}  // namespace
}  // namespace glowplug::ir
