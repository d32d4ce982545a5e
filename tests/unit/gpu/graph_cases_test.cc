#include "support/graph_cases.h"

#include "unit/gpu/card_fixture.h"

namespace glowplug::gpu {
namespace {

class GpuCase : public OnCard, public ::testing::WithParamInterface<std::string> {
 protected:
  static void check(const Settings& settings) {
    if (!card_can_run(settings.arch)) GTEST_SKIP() << "the card is older than " << settings.arch;
    const testing::CaseResult result =
        testing::check_case(*make_provider(settings), testing::graph_case(GetParam()), settings.precision);
    if (result.skipped) GTEST_SKIP() << *result.skipped;
    EXPECT_TRUE(result.failures.empty()) << result.failures;
  }
};

TEST_P(GpuCase, Fp32) { check({}); }
TEST_P(GpuCase, Fp16) { check({.precision = Precision::kFp16}); }
TEST_P(GpuCase, Bf16) { check({.precision = Precision::kBf16}); }
TEST_P(GpuCase, Tf32) { check({.precision = Precision::kTf32}); }
TEST_P(GpuCase, Fp16AsSm86) { check({.precision = Precision::kFp16, .arch = "sm_86"}); }
TEST_P(GpuCase, Fp32AsSm75) { check({.arch = "sm_75"}); }
TEST_P(GpuCase, Fp16AsSm75) { check({.precision = Precision::kFp16, .arch = "sm_75"}); }

std::vector<std::string> case_names() {
  std::vector<std::string> names;
  for (const testing::GraphCase& graph_case : testing::graph_cases()) names.push_back(graph_case.name);
  return names;
}

INSTANTIATE_TEST_SUITE_P(All, GpuCase, ::testing::ValuesIn(case_names()), [](const auto& info) { return info.param; });

}  // namespace
}  // namespace glowplug::gpu
