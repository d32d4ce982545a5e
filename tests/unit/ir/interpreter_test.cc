#include <cmath>
#include <cstring>
#include <limits>

#include "unit/ir/fixture.h"

namespace glowplug::ir {
namespace {

using enum ElementOp;
using enum DType;
using Interpreter = GraphTest;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr Coordinate kColumn{Coordinate::Source::kAxis, 1};

void expect_close(const Numbers& got, const Numbers& expected) {
  ASSERT_EQ(got.size(), expected.size());
  for (size_t i = 0; i < got.size(); ++i) EXPECT_NEAR(got[i], expected[i], 1e-6) << "element " << i;
}

TEST_F(Interpreter, IntegersWrapAndNeverTrap) {
  Value a = feed(tensor(kInt8, {5}, {-128, -7, 7, 5, 2}));
  Value b = feed(tensor(kInt8, {5}, {-1, 2, -2, 0, 9}));
  EXPECT_EQ(numbers(map(kDiv, a, b)), (Numbers{-128, -3, -3, 0, 0}));
  EXPECT_EQ(numbers(map(kRem, a, b)), (Numbers{0, -1, 1, 0, 2}));
  EXPECT_EQ(numbers(map(kMod, a, b)), (Numbers{0, 1, -1, 0, 2}));
  EXPECT_EQ(numbers(map(kAdd, a, b)), (Numbers{127, -5, 5, 5, 11}));
  EXPECT_EQ(numbers(map(kPow, a, b)), (Numbers{0, 49, 0, 1, 0}));
  EXPECT_EQ(numbers(map(kShiftRight, a, b)), (Numbers{-1, -2, 0, 5, 0}));
}

TEST_F(Interpreter, WideIntegersAreExact) {
  const int64_t odd = (int64_t{1} << 53) + 1;
  EXPECT_EQ(run(map(kAdd, integers({odd}), integers({2}))).integer_at(0), odd + 2);
  Value largest = builder.cast(integers({-1}), kUint64);
  EXPECT_EQ(numbers(map(kLess, builder.scalar(kUint64, 1), largest)), Numbers{1});
  EXPECT_EQ(numbers(builder.cast(largest, kFloat32)), Numbers{0x1p64});
}

TEST_F(Interpreter, FloatEdgeCases) {
  Value x = floats({3}, {0.5, 2.5, kNan});
  EXPECT_EQ(numbers(map(kRound, x))[1], 2);
  EXPECT_EQ(numbers(map(kIsNan, map(kMax, number(1), x))), (Numbers{0, 0, 1}));
  EXPECT_EQ(numbers(map(kMod, x, number(-2)))[1], -1.5);
  EXPECT_NEAR(numbers(map(kGelu, x))[0], 0.3457312, 1e-7);
  EXPECT_NEAR(numbers(map(kGeluTanh, x))[0], 0.3457140, 1e-7);
  EXPECT_EQ(numbers(map(kAdd, builder.scalar(kFloat16, 2048), builder.scalar(kFloat16, 1))), Numbers{2048});
}

TEST_F(Interpreter, ViewsOfEveryElementWidth) {
  for (const DType dtype : {kInt4, kUint8, kFloat16, kFloat32, kInt64}) {
    const Tensor data = noise({3, 40, 70}, dtype);
    Value turned = builder.transpose(feed(data), {2, 0, 1});
    const Tensor result = run(builder.slice(turned, {69, 1, 0}, {-1, 1, 1}, {70, 2, 40}));
    for (int64_t i = 0; i < result.size(); ++i) {
      ASSERT_EQ(result.float_at(i), data.float_at((i / 40 % 2 + 1) * 2800 + i % 40 * 70 + 69 - i / 80))
          << name_of(dtype);
    }
  }
}

TEST_F(Interpreter, ConcatAndBroadcast) {
  Value joined = builder.concat({floats({2, 1}, {1, 2}), builder.broadcast(floats({2}, {3, 4}), {2, 2})}, 1);
  EXPECT_EQ(numbers(joined), (Numbers{1, 3, 4, 2, 3, 4}));
}

TEST_F(Interpreter, MovesStrings) {
  const Tensor words(kString, {2});
  words.as<std::string>()[1] = "a string too long to be stored in place";
  Value x = feed(words);
  EXPECT_EQ(numbers(map(kEqual, builder.concat({x, x}, 0), builder.slice_axis(x, 0, 1, 1))), (Numbers{0, 1, 0, 1}));
}

TEST_F(Interpreter, RecipesReadUnalignedWeights) {
  const Tensor aligned = noise({50, 60});
  const auto bytes = std::make_shared<std::vector<char>>(aligned.bytes() + 1);
  std::memcpy(bytes->data() + 1, aligned.data(), aligned.bytes());
  Value stored = builder.constant(Tensor(kFloat32, {50, 60}, bytes->data() + 1, bytes));
  EXPECT_EQ(evaluate_constant(stored).data(), bytes->data() + 1);
  const auto recipe = [&](Value x) { return builder.transpose(builder.cast(x, kFloat16), {1, 0}); };
  EXPECT_EQ(numbers_in(evaluate_constant(recipe(stored))), numbers(recipe(feed(aligned))));
}

TEST_F(Interpreter, GatherAndScatter) {
  Value data = floats({3, 2}, {1, 2, 3, 4, 5, 6});
  Value rows = feed(tensor(kInt32, {2, 1}, {-1, 2}));
  EXPECT_EQ(numbers(builder.gather(data, {rows}, {{kIndices, kColumn}}, {2, 2})), (Numbers{5, 6, 5, 6}));
  Value updates = floats({2, 2}, {10, 20, 30, 40});
  EXPECT_EQ(numbers(builder.scatter(data, updates, {rows}, {{kIndices, kColumn}, Combine::kSum})),
            (Numbers{1, 2, 3, 4, 45, 66}));
  builder.set_origins({std::make_shared<Origin>("Gather", "lookup")});
  Value beyond = builder.gather(updates, {rows}, {{kIndices, kColumn}}, {2, 2});
  EXPECT_EQ(error_of([&] { run(beyond); }), "Gather node 'lookup': index 2 is out of range: expected -2 to 1");
}

TEST_F(Interpreter, Reductions) {
  Value x = floats({2, 3}, {1, 5, 5, 4, kNan, 9});
  EXPECT_EQ(numbers(builder.reduce(x, {Reduction::kArgMax, {1}})), (Numbers{1, 1}));
  EXPECT_EQ(numbers(builder.reduce(x, {Reduction::kMean, {0}}))[2], 7);
  EXPECT_EQ(numbers(builder.scan(x, {Combine::kProduct, 1}))[2], 25);
  EXPECT_EQ(numbers(builder.reduce(input({2, 0}), {Reduction::kMax, {1}})), Numbers(2, -kInfinity));
  EXPECT_EQ(numbers(builder.reduce(input({0}, kInt8), {Reduction::kMin, {0}})), Numbers{127});
  EXPECT_EQ(numbers(builder.reduce(input({0}, kBool), {Reduction::kMin, {0}})), Numbers{1});
}

TEST_F(Interpreter, SoftmaxAndNormalizeSurviveLargeValues) {
  Value x = floats({2, 1}, {10000, 10002});
  expect_close(numbers(builder.softmax(x, {0, false})), {0.1192029, 0.8807971});
  expect_close(numbers(builder.softmax(x, {0, true})), {-2.1269280, -0.1269280});
  expect_close(numbers(builder.normalize(x, {{0}, 3, true})), {-0.5, 0.5});
  expect_close(numbers(builder.normalize(floats({2}, {1, 7}), {{0}, 0, false})), {0.2, 1.4});
}

TEST_F(Interpreter, Products) {
  EXPECT_EQ(numbers(builder.product(floats({2, 1, 2}, {1, 2, 3, 4}), floats({2, 2}, {5, 6, 7, 8}))),
            (Numbers{19, 22, 43, 50}));
  EXPECT_EQ(numbers(builder.product(input({2, 0}), input({0, 1}))), (Numbers{0, 0}));
  Value bytes = feed(tensor(kInt8, {1, 1}, {-128}));
  EXPECT_EQ(numbers(builder.product(bytes, bytes, kInt32)), Numbers{16384});
}

TEST_F(Interpreter, ConvolutionAndWindow) {
  Value x = floats({1, 2, 4}, {1, 2, 3, 4, 5, 6, 7, 8});
  const Sliding sliding{{2}, {2}, {1}};
  EXPECT_EQ(numbers(builder.convolution(x, floats({2, 1, 2}, {1, 10, 2, 20}), {sliding, 2}, {2})),
            (Numbers{20, 42, 120, 172}));
  EXPECT_EQ(numbers(builder.window(x, {Reduction::kMean, {2}, sliding}, {2})), (Numbers{2, 3, 6, 7}));
}

TEST_F(Interpreter, AttentionMasksAndSharesHeads) {
  Value q = floats({1, 2, 3, 1}, {1, 1, 1, 0, 0, 0});
  Value k = floats({1, 1, 2, 1}, {0, 1});
  Value v = floats({1, 1, 2, 1}, {1, 2});
  expect_close(numbers(builder.attention(q, k, v, nullptr, {2, false, Dim(-1), true})), {0, 1, 1.8807971, 0, 1, 1.5});
  EXPECT_TRUE(std::isnan(numbers(builder.attention(q, k, v, number(-kInfinity), {.scale = 1}))[0]));
}

}  // namespace
}  // namespace glowplug::ir
