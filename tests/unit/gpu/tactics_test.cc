// The cost model picks few of the tactics at the sizes of the other tests, but the tuner may pick any.
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <algorithm>

#include "core/error.h"
#include "support/graph_cases.h"
#include "unit/gpu/card_fixture.h"

namespace glowplug::gpu {
namespace {

using testing::CaseBuilder;
using Values = std::vector<ir::Value>;
using Words = std::vector<std::string>;

ir::Value linear(CaseBuilder& b, ir::Value x, int64_t outputs) {
  return b.sum(b.product(x, b.weights({x->shape.back().constant(), outputs}, testing::normal(0, 0.05))),
               b.weights({outputs}));
}

ir::Value layer_norm(CaseBuilder& b, ir::Value x) {
  const Extents row = {x->shape.back().constant()};
  const ir::Value normal = b.normalize(x, {{x->rank() - 1}, 1e-5, true});
  return b.sum(b.map(ir::ElementOp::kMul, {normal, b.weights(row, testing::normal(1, 0.2))}), b.weights(row));
}

// The second product both applies a folded norm and stores the moments for another.
const testing::GraphCase kProducts = {"products", {{150}, {5}}, [](CaseBuilder& b) -> Values {
                                        const ir::Value x = layer_norm(b, linear(b, b.data({b.size(), 760}), 256));
                                        return {linear(b, layer_norm(b, b.sum(linear(b, x, 256), x)), 200)};
                                      }};

const testing::GraphCase kConvolution = {
    "convolution", {{2, 9}}, [](CaseBuilder& b) -> Values {
      const ir::Value x = b.data({b.size(0), 40, b.size(1), 11});
      const ir::Value filters = b.weights({136, 40, 3, 3}, testing::normal(0, 0.05));
      return {b.relu(b.convolution(x, filters, {{{1, 1}, {1, 1}, {1, 1}}, 1}, {b.size(1), 11}))};
    }};

const testing::GraphCase kAttention = {"attention", {{70}, {150}}, [](CaseBuilder& b) -> Values {
                                         const auto heads = [&] { return b.data({1, 2, b.size(), 32}); };
                                         const ir::Value bias =
                                             b.broadcast(b.data({1, 1, 1, b.size()}), {1, 2, b.size(), b.size()});
                                         return {b.attention(heads(), heads(), heads(), bias, {0.5, true, {}, false})};
                                       }};

const testing::GraphCase kWideHeads = {
    "wide_heads", {{70}, {290}}, [](CaseBuilder& b) -> Values {
      const auto heads = [&](int64_t width) { return b.data({1, 1, b.size(), width}); };
      return {b.attention(heads(64), heads(64), heads(128), nullptr, {0.4, false, {}, false}),
              b.attention(heads(128), heads(128), heads(64), nullptr, {0.3, false, Dim(0), false})};
    }};

const testing::GraphCase kWindows = {
    "windows", {{2}}, [](CaseBuilder& b) -> Values {
      const ir::Value x = b.data({b.size(), 16, 5, 27});
      const ir::Value filtered = b.convolution(x, b.weights({16, 1, 3, 5}), {{{1, 1}, {1, 1}, {1, 2}}, 16}, {5, 27});
      return {b.window(b.sum(filtered, x), {ir::Reduction::kMean, {3, 3}, {{2, 2}, {1, 1}, {1, 1}}}, {3, 14})};
    }};

TEST(Quantised, ProductsAndConvolutionsMultiplyBytes) {
  if (report().nvrtc_version.empty()) GTEST_SKIP() << "NVRTC was not found";
  const auto provider = make_provider({.arch = "sm_90", .build_only = true});
  for (const auto& [name, type, count] : {std::tuple("quantised_products", DType::kInt8, 3),
                                          {"quantised_convolutions", DType::kInt8, 3},
                                          {"quantised_product_of_halves", DType::kInt8, 1},
                                          {"quantised_products_float8e4m3fn", DType::kFloat8E4M3FN, 3}}) {
    const testing::GraphCase& graph_case = testing::graph_case(name);
    const testing::CompiledCase compiled(*provider, graph_case, graph_case.sizes.front(), true);
    const auto sums_bytes = [&](const auto& node) {
      return node->template is<ir::Product, ir::Convolution>() && node->operands[0]->dtype == type;
    };
    EXPECT_EQ(std::ranges::count_if(compiled.scheduled_graph().nodes, sums_bytes), count) << name;
  }
}

struct Choice {
  const testing::GraphCase* graph;
  std::string arch;
  Words words;
  Precision precision;
};

class Tactic : public OnCard, public ::testing::WithParamInterface<Choice> {};

TEST_P(Tactic, AgreesWithTheInterpreter) {
  const auto& [graph, arch, words, precision] = GetParam();
  const bool runs = arch == "sm_90" ? machine().cards.front().arch == arch : card_can_run(arch);
  if (!runs) GTEST_SKIP() << "the card cannot run " << arch;
  const auto provider = make_provider({.precision = precision, .arch = arch, .tactic_words = words});
  const testing::CompiledCase compiled(*provider, *graph, graph->sizes.front(), true);
  std::vector<::testing::Matcher<std::string>> has_words;
  for (const std::string& word : words) has_words.push_back(::testing::HasSubstr(word));
  EXPECT_THAT(compiled.engine().kernels(),
              ::testing::Contains(::testing::Field(&KernelInfo::tactic, ::testing::AllOfArray(has_words))));
  EXPECT_EQ(testing::check_case(*provider, *graph, precision).failures, "");
}

std::vector<Choice> choices() {
  std::vector<Choice> all;
  const auto add = [&](const testing::GraphCase& graph, const char* arch, const std::vector<Words>& lists,
                       Precision precision = Precision::kFp16) {
    for (const Words& words : lists) all.push_back({&graph, arch, words, precision});
  };
  add(kProducts, "sm_90",
      {{"wgmma direct 64x96", "cluster2"},
       {"wgmma direct 64x32", "slices2"},
       {"wgmma direct 128x64"},
       {"mma direct 32x64", "slices2", "cluster2"},
       {"tma 64x64", "cluster3"},
       {"tma 128x64", "multicast1x4"},
       {"tma 128x128", "multicast1x2", "alternating"},
       {"tma 128x256", "multicast2x1", "persistent"},
       {"tma 64x192", "alternating"}});
  add(kConvolution, "sm_90",
      {{"wgmma direct 64x64", "cluster3"},
       {"wgmma direct 64x32 w4 s6"},
       {"wgmma 128x96", "cluster2"},
       {"wgmma 128x64", "multicast2x1", "alternating"}});
  add(kProducts, "sm_86", {{"mma direct 16x32", "slices4"}, {"mma 128x256"}, {"mma 32x64", "slices2"}});
  add(kConvolution, "sm_75", {{"mma direct 32x32", "slices3"}, {"mma 64x64"}});
  add(kAttention, "sm_86", {{"flash mma 16x128 w4"}, {"flash mma 32x128", "s2"}, {"flash mma 128x64"}});
  add(kWideHeads, "sm_90", {{"flash wgmma 64x128 w8"}, {"flash wgmma 128x128", "s1"}});
  add(kWindows, "sm_86", {{"x4 span7"}, {"x8 span2"}, {"x8 span1"}});
  add(kProducts, "sm_90", {{"wgmma direct 64x64", "cluster4"}, {"tma 128x128", "persistent"}}, Precision::kTf32);
  add(kProducts, "sm_90", {{"tma 64x32", "cluster2"}, {"tma 128x96", "multicast2x1", "persistent"}}, Precision::kFp32);
  add(kConvolution, "sm_90", {{"wgmma 128x64"}}, Precision::kFp32);
  add(kProducts, "sm_90", {{"tma 64x128"}}, Precision::kBf16);
  add(kConvolution, "sm_86", {{"3xtf32 direct 16x32", "slices4"}, {"3xtf32 64x64"}}, Precision::kFp32);
  const testing::GraphCase& bytes = testing::graph_case("quantised_products");
  add(bytes, "sm_90", {{"wgmma direct 64x32", "cluster2"}, {"tma 128x64", "alternating"}}, Precision::kFp32);
  add(bytes, "sm_75", {{"mma 32x32", "slices2"}}, Precision::kFp32);
  add(testing::graph_case("quantised_convolutions"), "sm_90", {{"wgmma direct"}, {"wgmma 64x32"}}, Precision::kFp32);
  const testing::GraphCase& float8 = testing::graph_case("quantised_products_float8e4m3fn");
  add(float8, "sm_90", {{"tma 128x64"}, {"wgmma 64x32", "cluster2"}}, Precision::kFp32);
  add(float8, "sm_89", {{"mma 64x64"}, {"mma direct"}}, Precision::kFp32);
  const testing::GraphCase& coded = testing::graph_case("product_of_halves_with_coded_weights");
  add(coded, "sm_90", {{"mma direct 16x32", "slices2", "cluster2", "4-bit"}, {"mma 128x128", "8-bit"}});
  add(coded, "sm_75", {{"mma direct 32x64", "4-bit"}, {"mma 16x64", "slices2", "4-bit"}});
  const testing::GraphCase& siblings = testing::graph_case("sibling_products_with_coded_weights");
  add(siblings, "sm_86", {{"3xtf32 direct", "8-bit"}, {"3xtf32 32x32", "8-bit"}}, Precision::kFp32);
  return all;
}

std::string name_of(const ::testing::TestParamInfo<Choice>& info) {
  std::string name = fmt::format("{} {} {}", info.param.graph->name, info.param.arch, fmt::join(info.param.words, " "));
  std::ranges::replace_if(name, [](char letter) { return letter == ' ' || letter == '-'; }, '_');
  return name;
}

INSTANTIATE_TEST_SUITE_P(Each, Tactic, ::testing::ValuesIn(choices()), name_of);

}  // namespace
}  // namespace glowplug::gpu
