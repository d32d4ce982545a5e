#include <gmock/gmock.h>

#include <set>

#include "cpu/loops/amx.h"
#include "cpu/provider.h"
#include "support/graph_cases.h"
#include "unit/cpu/convolved.h"

namespace glowplug::cpu {
namespace {

using testing::CaseBuilder;
using testing::GraphCase;
using Values = std::vector<ir::Value>;

struct Channels {
  int64_t inputs;  // these two are of one group
  int64_t filters;
  int64_t groups = 1;
};

// Each axis has a geometry of its own, and its padding may be wider than the filter.
Values random_convolution(CaseBuilder& b, unsigned seed, const Channels& channels) {
  std::mt19937 random(seed);
  const auto one_of = [&](const Extents& choices) { return choices[random() % choices.size()]; };
  const int64_t axes = one_of({1, 2, 2, 3});
  Shape image{one_of({1, 2}), channels.inputs * channels.groups};
  Extents filters{channels.filters * channels.groups, channels.inputs};
  ir::Sliding sliding;
  Shape results;
  for (int64_t axis = 0; axis < axes; ++axis) {
    const bool is_outer = axis < axes - 2;
    const int64_t taps = is_outer ? one_of({1, 2}) : axes == 1 ? one_of({3, 7, 11}) : one_of({1, 3, 3, 3, 5});
    const int64_t dilation = one_of({1, 1, 1, 2, 3});
    const int64_t stride = one_of({1, 1, 1, 1, 2});
    const int64_t count = is_outer ? 2 : axes == 1 ? one_of({44, 181}) : one_of({6, 11, 12});
    const int64_t reach = (taps - 1) * dilation;
    const int64_t pad = one_of({0, reach / 2, reach / 2, reach + 1});
    filters.push_back(taps);
    sliding.strides.push_back(stride);
    sliding.dilations.push_back(dilation);
    sliding.pads.emplace_back(pad);
    image.emplace_back(std::max<int64_t>((count - 1) * stride + reach + 1 - 2 * pad, 2));
    results.emplace_back(count);
  }
  const ir::Value y = b.convolution(b.data(image), b.weights(filters), {sliding, channels.groups}, results);
  return {b.relu(b.sum(y, b.data(y->shape)))};
}

// Gives the tactics that were taken.
std::set<std::string> check_convolutions(unsigned count, const std::vector<Channels>& kinds) {
  std::set<std::string> tactics;
  for (unsigned seed = 0; seed < count; ++seed) {
    const Channels channels = kinds[seed % kinds.size()];
    const GraphCase graph{"random", {{}}, [=](CaseBuilder& b) { return random_convolution(b, seed, channels); }};
    const auto provider = make_provider({.threads = 1 + static_cast<int>(seed % 3), .always_bands = seed % 5 == 0});
    EXPECT_EQ(testing::check_case(*provider, graph).failures, "") << "seed " << seed;
    const testing::CompiledCase compiled(*make_provider({1}), graph, {}, true);
    tactics.insert(compiled.engine().kernels().back().tactic);
  }
  return tactics;
}

TEST(RandomConvolutions, AgreeWithTheInterpreterInEachOfWinogradsForms) {
  const auto tactics = check_convolutions(40, {{35, 70}, {48, 40}});
  EXPECT_TRUE(tactics.contains("Winograd"));
  EXPECT_EQ(tactics.contains("Winograd on one axis"), !amx_loop(DType::kFloat32, false));
}

TEST(RandomConvolutions, AgreeWithTheInterpreterInNarrowGroups) {
  EXPECT_TRUE(check_convolutions(24, {{2, 2, 11}, {4, 4, 9}, {8, 8, 5}, {2, 2, 2}}).contains("groups across channels"));
}

TEST(RandomConvolutions, AgreeWithTheInterpreterWithFewFilters) {
  check_convolutions(20, {{19, 1}, {32, 2}, {45, 3}, {64, 4}, {24, 1, 3}});
}

TEST(RandomConvolutions, AgreeWithTheInterpreterOnPlanes) {
  EXPECT_TRUE(check_convolutions(40, {{1, 1}, {1, 1, 3}, {1, 2, 5}}).contains("depthwise along lines"));
}

TEST(PlaneFilters, TakeLargePlanesInParts) {
  const auto build = [](CaseBuilder& b) -> Values {
    return {convolved(b, b.data({1, 2, 130, 75}), b.weights({2, 1, 5, 5}), 1, 2),
            convolved(b, b.data({1, 1, 3, 9001}), b.weights({1, 1, 3, 3}), 2)};
  };
  EXPECT_EQ(testing::check_case(*make_provider({2}), {"large", {{}}, build}).failures, "");
}

TEST(DepthwiseBytes, AreSummedExactlyAtAnyLength) {
  for (const int64_t taps : {9, 258, 259, 1001}) {
    const auto build = [taps](CaseBuilder& b) -> Values {
      const auto centred = [&](ir::Value bytes, int zero) {
        return b.with_scalar(ir::ElementOp::kSub, b.cast(bytes, DType::kInt16), zero);
      };
      const ir::Value x = b.data({1, 20, taps + 9}, testing::integers(252, 255), DType::kUint8);
      const ir::Value filters = b.weights({20, 1, taps}, testing::cycle({-128}), DType::kInt8);
      return {b.convolution(centred(x, 0), centred(filters, 127), {{{1}, {1}, {1}}, 20}, {12}, DType::kInt32)};
    };
    const GraphCase graph{"bytes", {{}}, build};
    EXPECT_EQ(testing::check_case(*make_provider({1}), graph).failures, "") << taps;
    const testing::CompiledCase compiled(*make_provider({1}), graph, {}, true);
    EXPECT_EQ(compiled.scheduled_graph().outputs[0]->is<ir::Convolution>(), taps > 258);
  }
}

TEST(NarrowGroups, KeepAnInfinityToThemselves) {
  std::vector<double> values(331, 0.5);
  values[100] = testing::kInfinity;
  const auto build = [values](CaseBuilder& b) -> Values {
    return {
        b.convolution(b.data({1, 16, 40}, testing::cycle(values)), b.weights({16, 2, 3}), {{{1}, {1}, {1}}, 8}, {40})};
  };
  EXPECT_EQ(testing::check_case(*make_provider({1}), {"infinity", {{}}, build}).failures, "");
}

}  // namespace
}  // namespace glowplug::cpu
