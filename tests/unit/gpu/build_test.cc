// Kernels compile for every architecture. This needs NVRTC, but no card.
#include <gtest/gtest.h>

#include "gpu/provider.h"
#include "support/graph_cases.h"

namespace glowplug::gpu {
namespace {

void expect_kernels(Provider& provider, const char* name) {
  const testing::GraphCase& graph_case = testing::graph_case(name);
  const testing::CompiledCase compiled(provider, graph_case, graph_case.sizes.front(), true);
  ASSERT_EQ(compiled.refusal(), std::nullopt) << name;
  EXPECT_FALSE(compiled.engine().kernels().empty()) << name;
}

class BuildFor : public ::testing::TestWithParam<std::string> {};

TEST_P(BuildFor, EverySkeleton) {
  if (report().nvrtc_version.empty()) GTEST_SKIP() << "NVRTC was not found";
  for (const Precision precision : {Precision::kFp32, Precision::kFp16}) {
    const auto provider = make_provider({.precision = precision, .arch = GetParam(), .build_only = true});
    for (const char* name : {"self_attention_block", "residual_block", "squeeze_and_excite"})
      expect_kernels(*provider, name);
  }
  const auto provider = make_provider({.arch = GetParam(), .build_only = true});
  for (const char* name : {"suppression", "long_sums", "moves_and_casts_int4"}) expect_kernels(*provider, name);
  // Once for each kind of instruction that they use.
  if (GetParam() == "sm_75") expect_kernels(*provider, "product_of_halves_with_coded_weights");
  if (GetParam() == "sm_89" || GetParam() == "sm_90") expect_kernels(*provider, "quantised_products_float8e4m3fn");
}

INSTANTIATE_TEST_SUITE_P(Architecture, BuildFor,
                         ::testing::Values("sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "sm_120"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace glowplug::gpu
