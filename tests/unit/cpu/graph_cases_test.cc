#include "support/graph_cases.h"

#include <gmock/gmock.h>
#include <hwy/targets.h>

#include "cpu/provider.h"

namespace glowplug::cpu {
namespace {

using testing::GraphCase;

class CpuCase : public ::testing::TestWithParam<std::string> {
 protected:
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  void check(int threads, bool always_bands = false) {
    const testing::CaseResult result =
        testing::check_case(*make_provider({.threads = threads, .always_bands = always_bands}),
                            testing::graph_case(GetParam()), Precision::kFp32, answers_);
    EXPECT_EQ(result.skipped, std::nullopt);
    EXPECT_TRUE(result.failures.empty()) << report().instruction_set << ", " << threads << " threads"
                                         << (always_bands ? ", in bands\n" : "\n") << result.failures;
  }

 private:
  std::vector<testing::Answer> answers_;
};

TEST_P(CpuCase, AgreesWithTheInterpreterOnThreadsInBandsAndOnEveryInstructionSet) {
  check(3);
  check(2, /*always_bands=*/true);
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    ASSERT_EQ(report().instruction_set, hwy::TargetName(target));
    check(1);
  }
}

std::vector<std::string> case_names() {
  std::vector<std::string> names;
  for (const GraphCase& graph_case : testing::graph_cases()) names.push_back(graph_case.name);
  return names;
}

INSTANTIATE_TEST_SUITE_P(All, CpuCase, ::testing::ValuesIn(case_names()), [](const auto& info) { return info.param; });

}  // namespace
}  // namespace glowplug::cpu
