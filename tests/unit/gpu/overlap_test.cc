// No sanitizer sees a race between kernels, so graph replays are compared with a serial run on a poisoned arena.
#include <cstring>

#include "support/graph_cases.h"
#include "unit/gpu/card_fixture.h"

namespace glowplug::gpu {
namespace {

class Overlap : public OnCard, public ::testing::WithParamInterface<std::string> {};

TEST_P(Overlap, ChangesNoBit) {
  const testing::GraphCase& graph_case = testing::graph_case(GetParam());
  const Extents& sizes = graph_case.sizes.front();
  const auto overlapping = make_provider({.precision = Precision::kFp16});
  const auto serial = make_provider({.precision = Precision::kFp16, .serial = true});
  const testing::CompiledCase tested(*overlapping, graph_case, sizes, true);
  const testing::CompiledCase reference(*serial, graph_case, sizes, true);
  for (unsigned seed = 0; seed < 6; ++seed) {
    const std::vector<Tensor> inputs = tested.make_inputs(sizes, seed);
    const std::vector<Tensor> got = tested.make_outputs(sizes);
    const std::vector<Tensor> expected = tested.make_outputs(sizes);
    tested.engine().run({sizes, inputs, got});
    reference.engine().run({sizes, inputs, expected});
    for (size_t port = 0; port < got.size(); ++port) {
      EXPECT_EQ(std::memcmp(got[port].data(), expected[port].data(), got[port].bytes()), 0)
          << "call " << seed << ", output " << port;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Blocks, Overlap,
                         ::testing::Values("self_attention_block", "feed_forward", "residual_block",
                                           "squeeze_and_excite", "concatenated_branches", "batched_products"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace glowplug::gpu
