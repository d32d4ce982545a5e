// Graphs that are large enough for the matrix unit, and for a batch to run a sample at a time.
#include <gmock/gmock.h>
#include <hwy/targets.h>

#include "cpu/provider.h"
#include "cpu/sample_groups.h"
#include "passes/pipeline.h"
#include "support/graph_cases.h"
#include "unit/cpu/convolved.h"

namespace glowplug::cpu {
namespace {

using testing::CaseBuilder;
using testing::GraphCase;
using Values = std::vector<ir::Value>;
using enum ir::ElementOp;

std::vector<GraphCase> products() {
  const auto bytes = [] { return testing::integers(-128, 127); };
  return {
      {"linear",
       {{75}, {2}},
       [](CaseBuilder& b) -> Values {
         const ir::Value y = b.sum(b.product(b.data({b.size(), 1401}), b.weights({1401, 94})), b.weights({94}));
         return {b.relu(b.sum(y, b.data({b.size(), 94})))};
       }},
      {"activations",
       {{64}},
       [](CaseBuilder& b) -> Values {
         return {b.product(b.transpose(b.data({2, 96, b.size()}), {0, 2, 1}), b.data({2, 96, 128}))};
       }},
      {"bytes",
       {{50}},
       [=](CaseBuilder& b) -> Values {
         const DType type = DType::kInt8;
         return {b.product(b.data({b.size(), 301}, bytes(), type), b.weights({301, 77}, bytes(), type), DType::kInt32),
                 convolved(b, b.data({1, 20, 9, 9}, bytes(), type), b.weights({40, 20, 3, 3}, bytes(), type))};
       }},
      {"bytes_of_activations",
       {{301}, {1}, {0}},
       [=](CaseBuilder& b) -> Values {
         const auto data = [&](Shape shape) { return b.data(std::move(shape), bytes(), DType::kInt8); };
         return {b.product(data({2, 19, b.size()}), data({2, b.size(), 70}), DType::kInt32),
                 b.product(data({2, b.size()}), b.transpose(data({32, b.size()}), {1, 0}), DType::kInt32),
                 convolved(b, data({1, 21, 5, 5}), data({9, 21, 3, 3}))};
       }},
      {"bytes_less_zero_points",
       {{50}, {1}},
       [=](CaseBuilder& b) -> Values {
         const auto wide = [&](Shape shape) {
           return b.data(std::move(shape), testing::integers(-99999, 99999), DType::kInt32);
         };
         Values results;
         for (const auto& [type, depth] : {std::pair(DType::kInt8, 301), {DType::kInt8, 4500}, {DType::kInt32, 9}}) {
           const auto sums = [&] {
             return b.product(b.data({b.size(), depth}, bytes(), type), b.weights({depth, 45}, bytes(), type),
                              DType::kInt32);
           };
           results.push_back(b.sum(b.map(kSub, {sums(), wide({45})}), wide({b.size(), 45})));
           if (depth < 1000)
             results.push_back(b.map(kSub, {wide({45}), b.map(kSub, {b.sum(sums(), wide({45})), wide({45})})}));
         }
         return results;
       }},
      {"small_bytes",
       {{13}},
       [](CaseBuilder& b) -> Values {
         const DType type = DType::kInt8;
         const auto data = [&](Shape shape) {
           return b.data(std::move(shape), testing::cycle({127, 127, 127, -128, 5}), type);
         };
         // The first two are as large as sums of 16 bits allow.
         Values results;
         for (const double limit : {64, -64, 65, -65}) {
           const testing::Fill fill = testing::cycle({limit, limit, limit, limit, limit, 3, -limit});
           results.push_back(b.product(data({b.size(), 45}), b.weights({45, 27}, fill, type), DType::kInt32));
           results.push_back(convolved(b, data({1, 20, 4, 4}), b.weights({16, 20, 3, 3}, fill, type)));
         }
         return results;
       }},
      {"borders",
       {{15}},
       [](CaseBuilder& b) -> Values {
         const auto image = [&](int64_t channels) { return b.data({1, channels, 16, b.size()}); };
         return {convolved(b, image(32), b.weights({128, 32, 3, 3}), 2),
                 convolved(b, image(44), b.weights({64, 22, 3, 3}), 2, 2)};
       }},
      {"attention",
       {{128}},
       [](CaseBuilder& b) -> Values {
         const auto head = [&] { return b.data({1, 1, b.size(), 64}); };
         return {b.attention(head(), head(), head(), nullptr, {0.3, false, Dim(0), false})};
       }},
      {"grouped_attention_in_parts",
       {{401}, {13}, {2}},
       [](CaseBuilder& b) -> Values {
         const auto heads = [&](int64_t count) { return b.transpose(b.data({2, count, 13, b.size()}), {0, 1, 3, 2}); };
         return {
             b.attention(heads(4), heads(2), heads(2), b.data({2, 4, b.size(), b.size()}), {0.3, true, Dim(0), false})};
       }},
  };
}

class LargeProducts : public ::testing::TestWithParam<Precision> {
 protected:
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  static void check(int threads) {
    for (const GraphCase& graph : products()) {
      EXPECT_EQ(testing::check_case(*make_provider({threads, GetParam()}), graph, GetParam()).failures, "");
    }
  }
};

TEST_P(LargeProducts, AgreeWithTheInterpreter) { check(2); }

TEST_P(LargeProducts, AgreeWithoutTheMatrixUnit) {
  const int64_t targets = hwy::SupportedTargets();
  if ((targets & HWY_AVX3_SPR) == 0) GTEST_SKIP() << "the processor has no matrix unit";
  hwy::SetSupportedTargetsForTest((targets & ~HWY_AVX3_SPR) | HWY_AVX3_ZEN4);
  check(1);
}

INSTANTIATE_TEST_SUITE_P(All, LargeProducts, ::testing::Values(Precision::kFp32, Precision::kBf16));

// A residual block with a gate, and then `tail`.
GraphCase gated_block(const std::function<ir::Value(CaseBuilder&, ir::Value)>& tail) {
  return {"gated_block", {{6}}, [tail](CaseBuilder& b) -> Values {
            const ir::Value x = b.data({b.size(), 4, 52, 50});
            const ir::Value wide = b.relu(convolved(b, x, b.weights({16, 4, 1, 1})));
            const ir::Value means = b.reduce(wide, {ir::Reduction::kMean, {2, 3}});
            const ir::Value gate = b.map(kSigmoid, {convolved(b, means, b.weights({16, 16, 1, 1}))});
            const ir::Value y = b.sum(convolved(b, b.map(kMul, {wide, gate}), b.weights({4, 16, 1, 1})), x);
            return {tail(b, y), means};
          }};
}

// How many regions lie outside the groups.
size_t regions_left_out(const GraphCase& graph_case) {
  Assumptions assumptions;
  CaseBuilder builder(assumptions, graph_case.sizes[0]);
  const Values outputs = graph_case.build(builder);
  const ir::Schedule schedule = passes::schedule(std::move(builder).finish(outputs), assumptions, {});
  size_t count = schedule.regions.size();
  for (const SampleGroup& group : find_sample_groups(schedule, graph_case.sizes[0], 1)) {
    count -= group.end_region - group.first_region;
  }
  return count;
}

TEST(SampleGroups, TakeAWholeBlock) {
  const GraphCase graph = gated_block([](CaseBuilder&, ir::Value y) { return y; });
  EXPECT_EQ(regions_left_out(graph), 0);
  EXPECT_EQ(testing::check_case(*make_provider({2}), graph).failures, "");
}

TEST(SampleGroups, EndWhereSamplesMeet) {
  const GraphCase graph = gated_block([](CaseBuilder& b, ir::Value y) {
    const ir::Value reversed = b.slice(y, {b.size() - 1, 0, 0, 0}, {-1, 1, 1, 1}, y->shape);
    return b.sum(b.sum(b.softmax(y, {0, false}), reversed), b.reduce(y, {ir::Reduction::kMax, {0}}));
  });
  EXPECT_GT(regions_left_out(graph), 0);
  EXPECT_EQ(testing::check_case(*make_provider({2}), graph).failures, "");
}

TEST(SampleGroups, KeepEachSamplesNumber) {
  const GraphCase graph = gated_block([](CaseBuilder& b, ir::Value y) {
    return b.sum(y, b.reshape(b.cast(b.iota(b.size()), DType::kFloat32), {b.size(), 1, 1, 1}));
  });
  EXPECT_EQ(testing::check_case(*make_provider({2}), graph).failures, "");
}

}  // namespace
}  // namespace glowplug::cpu
