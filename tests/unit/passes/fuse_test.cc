#include "unit/passes/schedule_fixture.h"

namespace glowplug::passes {
namespace {

using testing::ElementsAre;
using FuseTest = ScheduleTest;

TEST_F(FuseTest, BiasActivationAndResidualJoinTheProduct) {
  const ir::Value x = input({rows, 8});
  const ir::Value y = map(Op::kAdd, map(Op::kGelu, map(Op::kAdd, dense(x, 8), weights({8}))), x);
  ASSERT_THAT(kernels({y}), ElementsAre("product+add+gelu+add"));
  ASSERT_EQ(stores(0).size(), 1);
  EXPECT_EQ(buffer(stores(0)[0]).role, Role::kOutput);
}

TEST_F(FuseTest, AValueThatIsNeededLaterIsStoredToo) {
  const ir::Value hidden = dense(input({rows, 8}), 8);
  ASSERT_THAT(kernels({map(Op::kAdd, dense(map(Op::kTanh, hidden), 8), hidden)}),
              ElementsAre("product+tanh", "product+add"));
  EXPECT_EQ(stores(0).size(), 2);
  EXPECT_EQ(stores(1).size(), 1);
}

TEST_F(FuseTest, ASumOfTwoProductsJoinsTheLaterOne) {
  const ir::Value x = input({rows, 8});
  EXPECT_THAT(kernels({map(Op::kAdd, dense(x, 4), dense(x, 4))}), ElementsAre("product", "product+add"));
}

TEST_F(FuseTest, StepsJoinBothSidesOfAReduction) {
  const ir::Value x = input({rows, 8});
  const ir::Value squares = builder.reduce(map(Op::kMul, x, x), {ir::Reduction::kSum, {1}});
  EXPECT_THAT(kernels({map(Op::kSqrt, squares)}), ElementsAre("mul+reduce+sqrt"));
}

TEST_F(FuseTest, AnEmbeddingIsLookedUpInsideItsNorm) {
  using Source = ir::Coordinate::Source;
  const ir::Value ids = input({rows, 1}, DType::kInt64);
  const ir::Value words =
      builder.gather(weights({50, 8}), {ids}, {{{Source::kIndices, 0}, {Source::kAxis, 1}}}, {rows, 8});
  const ir::Value normal = builder.normalize(map(Op::kAdd, words, weights({8})), {{1}, 1e-5, true});
  EXPECT_THAT(kernels({map(Op::kMul, normal, weights({8}))}), ElementsAre("gather+add+normalize+mul"));
}

TEST_F(FuseTest, AnEpilogueReachesThroughAReshapeAndATranspose) {
  const ir::Value split = builder.reshape(dense(input({rows, 8}), 12), {1, rows, 12});
  ASSERT_THAT(kernels({map(Op::kExp, builder.transpose(split, {0, 2, 1}))}), ElementsAre("product+exp"));
  EXPECT_THAT(stores(0).at(0).strides, ElementsAre(1, rows));
}

TEST_F(FuseTest, AConsumerThatMixesElementsStaysApart) {
  const ir::Value square = dense(input({8, 8}), 8);
  EXPECT_THAT(kernels({map(Op::kAdd, square, builder.transpose(square, {1, 0}))}), ElementsAre("product", "add"));
}

TEST_F(FuseTest, AConsumerOfPartOfAResultStaysApart) {
  const ir::Value half = builder.slice_axis(dense(input({rows, 8}), 8), 1, 0, 4);
  EXPECT_THAT(kernels({map(Op::kExp, half)}), ElementsAre("product", "exp"));
}

TEST_F(FuseTest, AConsumerWaitsForEveryPartOfAConcatenation) {
  const ir::Value x = input({rows, 8});
  EXPECT_THAT(kernels({map(Op::kExp, builder.concat({dense(x, 4), dense(x, 4)}, 1))}),
              ElementsAre("product", "product", "exp"));
}

TEST_F(FuseTest, TheProviderCanRefuseAMerge) {
  rules.accepts = [](const ir::Region& region) { return region.summary() != "product+tanh+exp"; };
  const ir::Value y = map(Op::kExp, map(Op::kTanh, dense(input({rows, 8}), 8)));
  EXPECT_THAT(kernels({y}), ElementsAre("product+tanh", "exp"));
}

TEST_F(FuseTest, ALongChainIsCutIntoAFewKernelsAndLosesNoStep) {
  constexpr int kLinks = 1000;
  ir::Value x = input({rows});
  for (int i = 0; i < kLinks; ++i) x = map(Op::kSin, x);
  EXPECT_THAT(kernels({x}).size(), testing::AllOf(testing::Gt(1), testing::Lt(kLinks / 50)));
  int64_t applied = 0;
  for (const ir::Region& region : made.regions)
    applied += std::ranges::count(region.steps, ir::Step::Kind::kApply, &ir::Step::kind);
  EXPECT_EQ(applied, kLinks);
}

}  // namespace
}  // namespace glowplug::passes
