#include <gmock/gmock.h>

#include "cpu/bands/band_group.h"
#include "cpu/provider.h"
#include "passes/pipeline.h"
#include "support/graph_cases.h"
#include "unit/cpu/convolved.h"

namespace glowplug::cpu {
namespace {

using testing::CaseBuilder;
using testing::GraphCase;
using Values = std::vector<ir::Value>;

struct Filter {
  int64_t outputs;
  int64_t side = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t groups = 1;
};

ir::Value filtered(CaseBuilder& b, ir::Value x, const Filter& filter) {
  const auto& [outputs, side, stride, dilation, groups] = filter;
  const ir::Value weights = b.weights({outputs, x->shape[1].constant() / groups, side, side}, testing::normal(0, 0.1));
  return convolved(b, x, weights, stride, groups, dilation);
}

// Layers of many kinds, each of which may read any earlier one of its size.
Values random_network(CaseBuilder& b, unsigned seed) {
  std::mt19937 random(seed);
  const auto below = [&](size_t count) { return static_cast<int64_t>(random() % count); };
  Values layers{b.data({1, 16, 23 + below(9), 10})};
  Values outputs;
  for (int layer = 0; layer < 6; ++layer) {
    const ir::Value x = layers.back();
    const int64_t channels = x->shape[1].constant();
    const Extents sides{x->shape[2].constant(), x->shape[3].constant()};
    ir::Value earlier = layers[below(layers.size())];
    if (earlier->shape != x->shape) earlier = x;
    const std::vector<std::function<ir::Value()>> kinds = {
        [&] { return b.relu(filtered(b, x, {16})); },
        [&] { return b.sum(filtered(b, x, {channels, 3}), earlier); },
        [&] { return filtered(b, x, {16, 1 + below(4), 1 + below(2), 1 + below(2)}); },
        [&] { return filtered(b, x, {channels, 3 + 2 * below(2), 1 + below(2), 1, channels}); },
        [&] { return b.window(x, {ir::Reduction::kMean, {3, 2}, {{1, 1}, {1, 1}, {1, 0}}}, to_shape(sides)); },
        [&] { return b.concat({x, earlier}, 1 + static_cast<int>(below(2))); },
        [&] { return b.normalize(x, {{1}, 1e-5, true}); },
        [&] { return b.slice(x, {0, 0, 1, 0}, {1, 1, 1, 1}, {1, channels, sides[0] - 1, sides[1]}); },
        [&] {
          const ir::Value apart = b.reshape(x, {1, channels, sides[0], 1, sides[1]});
          return b.reshape(b.broadcast(apart, {1, channels, sides[0], 2, sides[1]}),
                           {1, channels, 2 * sides[0], sides[1]});
        }};
    layers.push_back(kinds[below(sides[0] > 3 && sides[0] < 40 ? kinds.size() : 4)]());
    if (below(6) == 0 || layer == 5) outputs.push_back(layers.back());
  }
  return outputs;
}

TEST(Bands, RandomNetworksAgreeWithTheInterpreter) {
  for (unsigned seed = 0; seed < 18; ++seed) {
    const GraphCase graph{"random", {{}}, [seed](CaseBuilder& b) { return random_network(b, seed); }};
    const auto provider = make_provider({.threads = 1 + static_cast<int>(seed % 3), .always_bands = true});
    EXPECT_EQ(testing::check_case(*provider, graph).failures, "") << "seed " << seed;
  }
}

// How many regions of an inverted residual block run in bands.
size_t regions_in_bands(int64_t side, int threads) {
  Assumptions assumptions;
  CaseBuilder b(assumptions, {});
  const ir::Value wide = b.relu(filtered(b, b.data({1, 16, side, side}), {96}));
  const Values outputs{filtered(b, b.relu(filtered(b, wide, {96, 3, 1, 1, 96})), {16})};
  const ir::Schedule schedule = passes::schedule(std::move(b).finish(outputs), assumptions, {});
  const std::vector<Kernel> kernels(schedule.regions.size());
  WeightStore weights;
  size_t count = 0;
  for (const BandGroup& group : find_band_groups({schedule, kernels, weights}, 0, kernels.size(), {}, threads))
    count += group.members.size();
  return count;
}

TEST(Bands, AreForWhatOutgrowsTheThreadsCaches) {
  EXPECT_GE(regions_in_bands(160, 1), 3);
  EXPECT_GE(regions_in_bands(160, 2), 2);
  EXPECT_EQ(regions_in_bands(160, 64), 0);
  EXPECT_EQ(regions_in_bands(20, 1), 0);
}

}  // namespace
}  // namespace glowplug::cpu
