#include "unit/session/on_device.h"

namespace glowplug {
namespace {

class Compiled : public OnDevice {
 protected:
  // Gives the compiled model's bytes.
  static std::string compile(const std::string& graph, Options options = {}) {
    options.context_file = "unused";
    options.context_embed = true;
    return Session::compile_bytes(kTextHeader + graph, options);
  }

  static Options without_card(Options options = {}) {
    options.gpu_build_only = true;
    options.context_archs = {"sm_75", gpu::report().cards.at(0).arch};
    return options;
  }

  static Options for_shapes(const std::string& shapes, Options options = {}) {
    options.profile_min_shapes = options.profile_opt_shapes = options.profile_max_shapes = shapes;
    return options;
  }

  static Session open(const std::string& compiled, Options options = {.gpu_nvrtc = false, .strict = true}) {
    options.device = Device::kGpu;
    options.cache = false;
    return Session::from_bytes(compiled, options);
  }
};

constexpr const char* kTwoProducts =
    "g (float[n,2] x) => (float[n,2] y) <float[2,2] w = {300, 0, 0, 1}> { a = MatMul(x, w)  y = MatMul(a, w) }";

Numbers last_row(const Session& session, int64_t rows, double first) {
  Numbers x(2 * rows, 1);
  x[2 * rows - 2] = first;
  const Numbers y = numbers_in(session.run({{"x", floats(x, {{rows, 2}})}})[0]);
  return {y.end() - 2, y.end()};
}

TEST_P(Compiled, OneMadeWithNoCardServesOtherShapesWithNoNvrtc) {
  const std::string compiled = compile(kDoubling, without_card(for_shapes("x:8")));
  for (const bool deterministic : {false, true}) {
    const Session session = open(compiled, {.gpu_nvrtc = false, .strict = true, .deterministic = deterministic});
    for (const int size : {8, 3, 900, 900, 900, 900}) EXPECT_TRUE(doubles(session, size));
    session.warm_up({{"x", floats(Numbers(5000, 1))}});
    EXPECT_EQ(session.counters().compiles, 1);
    expect_error([&] { session.run({{"x", floats({1, 2}, {{1, 2}})}}); }, "input 'x'");
    expect_error([&] { session.run({{"x", tensor_of(DType::kInt64, {1})}}); }, "input 'x'");
  }
}

TEST_P(Compiled, AnOverflowGoesStraightToItsWideVariant) {
  const Session session =
      open(compile(kTwoProducts, without_card(for_shapes("x:2x2", {.precision = Precision::kFp16}))));
  EXPECT_THAT(last_row(session, 2, 0.5), testing::ElementsAre(45000, 1));
  EXPECT_EQ(session.counters().widenings, 0);
  EXPECT_THAT(last_row(session, 70, 512), testing::ElementsAre(512 * 90000, 1));
  EXPECT_EQ(session.counters().widenings, 1);
  EXPECT_EQ(session.counters().compiles, 2);
}

TEST_P(Compiled, ItsPrecisionAppliesUnlessOneIsAskedFor) {
  const std::string compiled = compile(kTwoProducts, for_shapes("x:2x2", {.precision = Precision::kFp16}));
  constexpr double kTooFine = 1 + 0x1p-12;
  Options exact;
  exact.set("precision", "fp32");
  EXPECT_NEAR(last_row(open(compiled, exact), 2, kTooFine)[0], 90000 * kTooFine, 0.1);
  EXPECT_GT(std::abs(last_row(open(compiled), 2, kTooFine)[0] - 90000 * kTooFine), 1);
}

TEST_P(Compiled, TunedChoicesTravelWithIt) {
  const Options tuned = for_shapes("x:2x2", {.gpu_tune = true});
  const auto tactic = [](const Session& session) {
    return session.explain({{"x", floats({1, 2, 3, 4}, {{2, 2}})}}).segments.at(0).kernels.at(0).tactic;
  };
  const std::string graph = "g (float[n,2] x) => (float[n,2] y) <float[2,2] w = {2, 0, 0, 2}> { y = MatMul(x, w) }";
  const Session session = open(compile(graph, tuned));
  EXPECT_EQ(tactic(session), tactic(load(graph, tuned)));
  EXPECT_THAT(last_row(session, 2, 3), testing::ElementsAre(6, 2));
}

TEST_P(Compiled, WhatItLacksIsBuiltIfThereIsNvrtc) {
  const std::string other_card = compile(kDoubling, for_shapes("x:8", {.context_archs = {"sm_120"}}));
  const Session rebuilt = open(other_card, {});
  EXPECT_TRUE(doubles(rebuilt, 8));
  EXPECT_EQ(rebuilt.counters().kernels_compiled, 1);
  expect_error([&] { open(other_card); }, "the model was not compiled for sm_");

  std::string damaged = compile(kDoubling, for_shapes("x:8"));
  EXPECT_EQ(open(damaged, {}).counters().kernels_compiled, 0);
  damaged.at(damaged.rfind("__global__")) = '#';
  EXPECT_EQ(open(damaged, {}).counters().kernels_compiled, 1);
  expect_error([&] { open(damaged); }, "has no kernel for these shapes");
  const Session on_cpu = open(damaged, {.gpu_nvrtc = false});
  EXPECT_TRUE(doubles(on_cpu, 8));
  EXPECT_EQ(on_cpu.counters().fallbacks, 1);
}

INSTANTIATE_TEST_SUITE_P(Gpu, Compiled, testing::Values(Device::kGpu));

}  // namespace
}  // namespace glowplug
