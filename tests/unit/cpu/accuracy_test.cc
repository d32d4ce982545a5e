#include <gmock/gmock.h>

#include <cmath>

#include "cpu/loops/amx.h"
#include "cpu/provider.h"
#include "ir/interpreter.h"
#include "support/compare.h"
#include "support/graph_cases.h"

namespace glowplug::cpu {
namespace {

using testing::CaseBuilder;
using Values = std::vector<ir::Value>;

TEST(Accuracy, ActivationsAreCloseEverywhere) {
  constexpr int64_t kPoints = 20001;
  const auto ramp = [](const Tensor& tensor, std::mt19937&) {
    for (int64_t index = 0; index < kPoints; ++index) tensor.set_float(index, std::sinh(index * 10.0 / kPoints - 5));
  };
  using enum ir::ElementOp;
  const auto provider = make_provider({1});
  for (const auto& [op, tolerance] :
       {std::pair(kExp, 3e-7), {kSigmoid, 4e-7}, {kTanh, 4e-7}, {kErf, 3e-7}, {kGelu, 1.5e-6}, {kGeluTanh, 1.5e-6}}) {
    const auto build = [&, op = op](CaseBuilder& b) -> Values { return {b.map(op, {b.data({kPoints}, ramp)})}; };
    const testing::CompiledCase compiled(*provider, {.build = build}, {}, true);
    const std::vector<Tensor> inputs = compiled.make_inputs({}, 0);
    const std::vector<Tensor> outputs = compiled.make_outputs({});
    compiled.engine().run({{}, inputs, outputs});
    const Tensor expected = ir::interpret(compiled.graph(), inputs, {})[0];
    EXPECT_EQ(testing::difference(outputs[0], expected, {tolerance, true}), std::nullopt) << name_of(op);
  }
}

TEST(Accuracy, SubnormalWeightsCountUnlessOthersDwarfThem) {
  const auto first_result = [](double other_weight) {
    const auto build = [&](CaseBuilder& b) -> Values {
      return {
          b.product(b.data({1, 8}, testing::cycle({1})), b.weights({8, 16}, testing::cycle({0x1p-140, other_weight})))};
    };
    const auto provider = make_provider({1});
    const testing::CompiledCase compiled(*provider, {.build = build}, {}, true);
    const std::vector<Tensor> outputs = compiled.make_outputs({});
    compiled.engine().run({{}, compiled.make_inputs({}, 0), outputs});
    return outputs[0].float_at(0);
  };
  EXPECT_EQ(first_result(1e-30), 0x1p-137);
  EXPECT_EQ(first_result(1), 0);
}

TEST(Accuracy, SwishIsCloseEverywhere) {
  const auto provider = make_provider({1});
  for (const testing::Fill& fill : {testing::normal(0, 25), testing::edge_values()}) {
    const auto build = [&](CaseBuilder& b) -> Values {
      const ir::Value x = b.data({4001}, fill);
      return {b.map(ir::ElementOp::kMul, {b.map(ir::ElementOp::kSigmoid, {x}), x})};
    };
    const testing::CompiledCase compiled(*provider, {.build = build}, {}, true);
    const std::vector<Tensor> inputs = compiled.make_inputs({}, 0);
    const std::vector<Tensor> outputs = compiled.make_outputs({});
    compiled.engine().run({{}, inputs, outputs});
    EXPECT_EQ(testing::difference(outputs[0], ir::interpret(compiled.graph(), inputs, {})[0], {4e-7, true}),
              std::nullopt);
  }
}

constexpr int64_t kResults = 15;

// One output of a convolution, summed term by term in type T.
template <class T>
T plain_sum(const Tensor& image, const Tensor& filters, int64_t index) {
  const int64_t height = image.extents()[2];
  const int64_t width = image.extents()[3];
  const int64_t down = filters.extents()[2];
  const int64_t across = filters.extents()[3];
  const int64_t depth = image.extents()[1] * down * across;
  const float* filter = &filters.as<float>()[index / (kResults * kResults) * depth];
  const float* corner = &image.as<float>()[index / kResults % kResults * width + index % kResults];
  T sum = 0;
  for (int64_t k = 0; k < depth; ++k) {
    sum =
        std::fma(T{filter[k]}, T{corner[(k / (down * across) * height + k / across % down) * width + k % across]}, sum);
  }
  return sum;
}

TEST(Accuracy, WinogradHasUnderTwiceTheErrorOfAPlainSum) {
  for (const Extents& shape :
       {Extents{80, 16, 3, 3}, {80, 64, 3, 3}, {80, 200, 3, 3}, {80, 16, 5, 5}, {80, 32, 1, 3}, {80, 32, 11, 1}}) {
    if (shape[2] != shape[3] && amx_loop(DType::kFloat32, false)) continue;
    Tensor filters;
    const auto build = [&](CaseBuilder& b) -> Values {
      const ir::Value weights = b.weights(shape);
      filters = ir::evaluate_constant(weights);
      const ir::Value image =
          b.data({1, shape[1], kResults + shape[2] - 1, kResults + shape[3] - 1}, testing::normal(0.5));
      return {b.convolution(image, weights, {{{1, 1}, {1, 1}, {0, 0}}, 1}, {kResults, kResults})};
    };
    const auto provider = make_provider({1});
    const testing::CompiledCase compiled(*provider, {.build = build}, {}, true);
    ASSERT_THAT(compiled.engine().kernels().back().tactic, ::testing::StartsWith("Winograd")) << to_string(shape);
    const std::vector<Tensor> inputs = compiled.make_inputs({}, 0);
    const std::vector<Tensor> outputs = compiled.make_outputs({});
    compiled.engine().run({{}, inputs, outputs});

    double our_squares = 0;
    double plain_squares = 0;
    for (int64_t index = 0; index < outputs[0].size(); index += 7) {
      const auto exact = plain_sum<double>(inputs[0], filters, index);
      our_squares += std::pow(outputs[0].float_at(index) - exact, 2);
      plain_squares += std::pow(plain_sum<float>(inputs[0], filters, index) - exact, 2);
    }
    EXPECT_LT(std::sqrt(our_squares / plain_squares), 2) << to_string(shape);
  }
}

}  // namespace
}  // namespace glowplug::cpu
