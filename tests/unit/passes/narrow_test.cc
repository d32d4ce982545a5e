#include "unit/passes/schedule_fixture.h"

namespace glowplug::passes {
namespace {

using testing::ElementsAre;

struct NarrowTest : ScheduleTest {
  NarrowTest() { rules.narrow_to = DType::kFloat16; }
};

TEST_F(NarrowTest, OperandsOfProductsAreHalvesAndPortsKeepTheirType) {
  ASSERT_THAT(kernels({dense(dense(input({rows, 8}), 8), 4)}), ElementsAre("copy", "product", "product"));
  EXPECT_EQ(buffer(loads(0).at(0)).dtype, DType::kFloat32);
  EXPECT_EQ(buffer(operand(1, 0)).dtype, DType::kFloat16);
  EXPECT_EQ(buffer(operand(2, 0)).dtype, DType::kFloat16);
  EXPECT_EQ(buffer(stores(2).at(0)).dtype, DType::kFloat32);
}

TEST_F(NarrowTest, NothingIsNarrowedUnlessAsked) {
  rules.narrow_to.reset();
  ASSERT_THAT(kernels({dense(dense(input({rows, 8}), 8), 4)}), ElementsAre("product", "product"));
  EXPECT_THAT(made.buffers, testing::Each(testing::Field(&ir::Buffer::dtype, DType::kFloat32)));
}

TEST_F(NarrowTest, StepsStillComputeInFp32) {
  ASSERT_THAT(kernels({dense(map(Op::kExp, dense(input({rows, 8}), 8)), 4)}),
              ElementsAre("copy", "product+exp", "product"));
  EXPECT_THAT(made.regions[1].steps, testing::Each(testing::Field(&ir::Step::dtype, DType::kFloat32)));
}

// Masks hold values such as -1e12.
TEST_F(NarrowTest, TheBiasOfAttentionStaysFp32) {
  const ir::Value x = input({1, 2, rows, 16});
  const ir::Value mask = builder.broadcast(map(Op::kMul, input({1, 1, 1, rows}), number(-1e12)), {1, 2, rows, rows});
  kernels({builder.attention(x, x, x, mask, {.scale = 0.25, .has_bias = true})});
  const int last = static_cast<int>(made.regions.size()) - 1;
  for (int i = 0; i < 3; ++i) EXPECT_EQ(buffer(operand(last, i)).dtype, DType::kFloat16);
  EXPECT_EQ(buffer(operand(last, 3)).dtype, DType::kFloat32);
}

TEST_F(NarrowTest, ASumOfSquaresStaysFp32) {
  const ir::Value x = input({rows, 8});
  const ir::Value squares = builder.reduce(map(Op::kMul, x, x), {ir::Reduction::kSum, {1}});
  ASSERT_THAT(kernels({map(Op::kDiv, x, squares)}), ElementsAre("mul+reduce", "div"));
  EXPECT_EQ(buffer(stores(0).at(0)).dtype, DType::kFloat32);
}

TEST_F(NarrowTest, AnEmbeddingIsNarrowedUnlessItsRowsAreAnOutput) {
  using enum ir::Coordinate::Source;
  const auto embedded = [&] {
    return builder.gather(weights({1 << 14, 64}), {input({rows, 1}, DType::kInt64)}, {{{kIndices, 0}, {kAxis, 1}}},
                          {rows, 64});
  };
  kernels({dense(embedded(), 8), embedded()});
  std::vector<DType> tables;
  for (const ir::Buffer& each : made.buffers) {
    if (each.size == 1 << 20) tables.push_back(each.dtype);
  }
  EXPECT_THAT(tables, testing::UnorderedElementsAre(DType::kFloat16, DType::kFloat32));
}

TEST_F(NarrowTest, DoublesAreLeftAlone) {
  const ir::Value x = input({8, 8}, DType::kFloat64);
  ASSERT_THAT(kernels({builder.product(builder.product(x, x), x)}), ElementsAre("product", "product"));
  EXPECT_THAT(made.buffers, testing::Each(testing::Field(&ir::Buffer::dtype, DType::kFloat64)));
}

}  // namespace
}  // namespace glowplug::passes
