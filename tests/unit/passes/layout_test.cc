#include "unit/passes/schedule_fixture.h"

namespace glowplug::passes {
namespace {

using testing::ElementsAre;
using LayoutTest = ScheduleTest;

TEST_F(LayoutTest, ViewsBecomeStrides) {
  const ir::Value backwards = builder.slice_axis(input({rows, 8}), 1, 7, 4, -2);
  ASSERT_THAT(kernels({map(Op::kExp, builder.transpose(backwards, {1, 0}))}), ElementsAre("exp"));
  ASSERT_EQ(loads(0).size(), 1);
  EXPECT_EQ(buffer(loads(0)[0]).role, Role::kInput);
  EXPECT_EQ(loads(0)[0].offset, 7);
  EXPECT_THAT(loads(0)[0].strides, testing::UnorderedElementsAre(-2, 8));
}

TEST_F(LayoutTest, AnInputThatIsAlsoAnOutputIsCopiedToEachPort) {
  const ir::Value x = input({rows});
  kernels({x, x});
  std::vector<int> ports;
  for (int region = 0; region < std::ssize(made.regions); ++region) {
    for (const ir::Access& store : stores(region)) ports.push_back(buffer(store).port);
  }
  EXPECT_THAT(ports, testing::UnorderedElementsAre(0, 1));
}

TEST_F(LayoutTest, AProductReadsASliceOfItsInputInPlace) {
  ASSERT_THAT(kernels({dense(builder.slice_axis(input({rows, 24}), 1, 8, 8), 4)}), ElementsAre("product"));
  EXPECT_EQ(buffer(operand(0, 0)).role, Role::kInput);
  EXPECT_EQ(operand(0, 0).offset, 8);
  EXPECT_THAT(operand(0, 0).strides, ElementsAre(24, 1));
}

TEST_F(LayoutTest, ATransposedFirstOperandIsCopiedOnceForAllItsProducts) {
  const ir::Value x = builder.transpose(input({8, rows}), {1, 0});
  ASSERT_THAT(kernels({dense(x, 4), dense(x, 5)}), ElementsAre("copy", "product", "product"));
  EXPECT_THAT(operand(1, 0).strides, ElementsAre(8, 1));
  EXPECT_EQ(operand(1, 0), operand(2, 0));
}

TEST_F(LayoutTest, TransposedWeightsAreReadAsTheyAreStored) {
  rules.weights_along_sum = true;
  const ir::Value stored = weights({300, 200});
  ASSERT_THAT(kernels({builder.product(input({rows, 200}), builder.transpose(stored, {1, 0}))}),
              ElementsAre("product"));
  EXPECT_EQ(buffer(operand(0, 1)).constant, stored);
  EXPECT_THAT(operand(0, 1).strides, ElementsAre(1, 200));
}

TEST_F(LayoutTest, ASecondOperandStaysInPlaceByDefault) {
  ASSERT_THAT(kernels({builder.product(input({rows, 8}), input({8, 4}))}), ElementsAre("product"));
  EXPECT_THAT(operand(0, 1).strides, ElementsAre(4, 1));
}

TEST_F(LayoutTest, ASecondOperandIsTurnedWhereTheProviderAsks) {
  rules.weights_along_sum = true;
  ASSERT_THAT(kernels({builder.product(input({rows, 8}), input({8, 4}))}), ElementsAre("copy", "product"));
  EXPECT_THAT(operand(1, 1).strides, ElementsAre(1, 8));
}

TEST_F(LayoutTest, ChannelsStayInnermostBetweenConvolutions) {
  const ir::Value hidden = map(Op::kTanh, convolve(input({rows, 4, 5, 6}), 8));
  ASSERT_THAT(kernels({convolve(hidden, 2)}), ElementsAre("copy", "convolution+tanh", "convolution"));
  EXPECT_THAT(operand(2, 0).strides, ElementsAre(240, 1, 48, 8));
  EXPECT_THAT(stores(2).at(0).strides, ElementsAre(60, 30, 6, 1));
}

TEST_F(LayoutTest, AnImageThatIsEnlargedIntoAnOutputTakesItsOrderFirst) {
  using enum ir::Coordinate::Source;
  const Shape shape{1, 8, 5, 60};
  const ir::Value columns = builder.broadcast(input({60}, DType::kInt64), shape);
  const ir::Value wide = builder.gather(convolve(input({1, 4, 5, 6}), 8), {columns},
                                        {{{kAxis, 0}, {kAxis, 1}, {kAxis, 2}, {kIndices, 0}}}, shape);
  ASSERT_THAT(kernels({map(Op::kExp, wide)}), ElementsAre("copy", "convolution", "gather+exp"));
  EXPECT_THAT(stores(1).at(0).strides, ElementsAre(0, 30, 6, 1));
}

TEST_F(LayoutTest, ChannelsArePaddedToTheProvidersMultiple) {
  rules.channel_multiple = 4;
  ASSERT_EQ(kernels({convolve(input({rows, 3, 5, 6}), 8)}).size(), 2);
  EXPECT_THAT(made.regions[1].operands[0].shape, ElementsAre(rows, 4, 5, 6));
  EXPECT_THAT(operand(1, 0).strides, ElementsAre(120, 1, 24, 4));
}

TEST_F(LayoutTest, HeadsAreSplitAndMergedWithNoCopy) {
  const auto heads = [&] {
    return builder.transpose(builder.reshape(dense(input({rows, 8}), 32), {1, rows, 2, 16}), {0, 2, 1, 3});
  };
  const ir::Value mixed = builder.attention(heads(), heads(), heads(), nullptr, {.scale = 0.25});
  const ir::Value merged = builder.reshape(builder.transpose(mixed, {0, 2, 1, 3}), {rows, 32});
  EXPECT_THAT(kernels({dense(merged, 8)}), ElementsAre("product", "product", "product", "attention", "product"));
}

TEST_F(LayoutTest, ProducersWriteStraightIntoAConcatenation) {
  const ir::Value x = input({rows, 8});
  const ir::Value left = dense(x, 4);
  ASSERT_THAT(kernels({dense(builder.concat({left, dense(x, 12)}, 1), 2)}),
              ElementsAre("product", "product", "product"));
  const int whole = operand(2, 0).buffer;
  EXPECT_THAT(stores(0), ElementsAre(ir::Access{whole, 0, {16, 1}}));
  EXPECT_THAT(stores(1), ElementsAre(ir::Access{whole, 4, {16, 1}}));
}

TEST_F(LayoutTest, ACheapValueIsRecomputedWhereItIsBroadcast) {
  rules.kernel_cost = 1 << 20;
  EXPECT_THAT(kernels({map(Op::kAdd, input({rows, 64}), map(Op::kNeg, input({rows, 1})))}), ElementsAre("neg+add"));
}

TEST_F(LayoutTest, AValueIsStoredWhereRepeatingItCostsMoreThanAKernel) {
  rules.kernel_cost = 64;
  EXPECT_THAT(kernels({map(Op::kAdd, input({rows, 64}), map(Op::kNeg, input({rows, 1})))}), ElementsAre("neg", "add"));
}

}  // namespace
}  // namespace glowplug::passes
