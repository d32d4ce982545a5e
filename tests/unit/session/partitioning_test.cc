#include <fstream>

#include "unit/session/on_device.h"

namespace glowplug {
namespace {

using testing::ElementsAre;
using Partitions = OnDevice;

constexpr const char* kChain = "g (float[n] x) => (float[n] y) { a = Neg(x)  [middle] b = Relu(a)  y = Add(b, x) }";

// "Relu cpu", for each node that has a kernel. Checks the result too, which is relu(-x) + x.
std::vector<std::string> places_in(const Session& session) {
  const Feeds feeds{{"x", floats({-1, 2})}};
  EXPECT_THAT(numbers_in(session.run(feeds)[0]), ElementsAre(0, 2));
  std::vector<std::string> places;
  for (const auto& [node, device, reason] : session.explain(feeds).nodes) {
    if (device == "gpu" || device == "cpu") places.push_back(node.op_type + " " + device);
  }
  return places;
}

TEST_P(Partitions, ANodeIsExcludedByName) {
  const Session session = load(kChain, {.nodes_to_exclude = {"middle"}});
  EXPECT_THAT(places_in(session), ElementsAre("Neg gpu", "Relu cpu", "Add gpu"));
  EXPECT_EQ(session.counters().fallbacks, 1);
  EXPECT_THAT(log_of([] { load(kChain, {.nodes_to_exclude = {"midle"}}); }), testing::HasSubstr("'midle'"));
}

TEST_P(Partitions, ExclusionReachesIntoBodies) {
  const char* loop = R"(g (float[n] x) => (float[n] y) <int64 once = {1}> {
    a = Neg(x)
    b = Loop(once, , a) <body = b (int64 i, bool go, float[n] now) => (bool on, float[n] next) {
      on = Identity(go)  next = Relu(now)
    }>
    y = Add(b, x)
  })";
  for (const char* type : {"Relu", "Loop"}) {
    EXPECT_THAT(places_in(load(loop, {.op_types_to_exclude = {type}})), ElementsAre("Neg gpu", "Relu cpu", "Add gpu"));
  }
}

TEST_P(Partitions, OnTheGpuAnExcludedNodeIsNotFused) {
  const Session session =
      load(kChain, {.op_types_to_exclude = {"Relu"}, .excluded_device = Device::kGpu, .strict = true});
  EXPECT_THAT(places_in(session), ElementsAre("Neg gpu", "Relu gpu", "Add gpu"));
  EXPECT_EQ(session.explain({{"x", floats({-1, 2})}}).segments.size(), 3);
}

TEST_P(Partitions, OnTheGpuAnExcludedNodeKeepsItsType) {
  const Session session =
      load("g (float[1,2] x) => (float[1,2] y) <float[2,2] w = {1, 0, 0, 1}> { y = MatMul(x, w) }",
           {.precision = Precision::kFp16, .op_types_to_exclude = {"MatMul"}, .excluded_device = Device::kGpu});
  EXPECT_THAT(numbers_in(session.run({{"x", floats({4097, 1}, {{1, 2}})}})[0]), ElementsAre(4097, 1));
}

TEST_P(Partitions, ThoseBelowTheMinimumAreLeftOut) {
  EXPECT_THAT(places_in(load(kChain, {.op_types_to_exclude = {"Add"}, .min_subgraph_size = 2})),
              ElementsAre("Neg gpu", "Relu gpu", "Add cpu"));
  EXPECT_THAT(places_in(load(kChain, {.op_types_to_exclude = {"Add"}, .min_subgraph_size = 3})),
              ElementsAre("Neg cpu", "Relu cpu", "Add cpu"));
}

TEST_P(Partitions, StrictModeRefusesAFallback) {
  const Session session = load(kChain, {.nodes_to_exclude = {"middle"}, .strict = true});
  expect_error([&] { places_in(session); }, "Relu node 'middle' would run on the CPU");
}

TEST_P(Partitions, EachIsDumped) {
  const std::filesystem::path before = std::filesystem::current_path();
  const std::filesystem::path folder = gpu::DiskCache({.enabled = true}).folder();
  std::filesystem::create_directories(folder);
  std::filesystem::current_path(folder);
  places_in(load(kChain, {.nodes_to_exclude = {"middle"}, .dump_subgraphs = true, .cache = false}));
  std::filesystem::current_path(before);
  std::vector<std::string> first_lines;
  for (const auto& file : std::filesystem::directory_iterator(folder)) {
    std::getline(std::ifstream(file.path()), first_lines.emplace_back());
  }
  EXPECT_THAT(first_lines, testing::UnorderedElementsAre("Neg node 'a'", "Add node 'y'"));
}

TEST_P(Partitions, OnlyTheNodesOfAKernelThatDoesNotBuildFallBack) {
  constexpr int kFirstEmulatedRelease = 1000;
  if (std::stoi(gpu::report().nvrtc_version.substr(3)) < kFirstEmulatedRelease) GTEST_SKIP() << "needs the emulator";
  const ScopedVariable refuse("GLOWPLUG_EMULATOR_REFUSE", "window.cuh");
  const char* graph = R"(g (float[1,1,4] x) => (float[1,1,4] y, float[1,1,3] z) {
    y = Add(x, x)  z = MaxPool<kernel_shape = [2]>(x)
  })";
  const Feeds feeds{{"x", floats({1, 4, 2, 3}, {{1, 1, 4}})}};
  const Session session = load(graph);
  const std::string warnings = log_of(
      [&] {
        for (int call = 0; call < 2; ++call) EXPECT_THAT(numbers_in(session.run(feeds)[1]), ElementsAre(4, 4, 3));
      },
      LogLevel::kWarning);
  EXPECT_THAT(warnings, testing::ContainsRegex("CPU for MaxPool node 'z': .*window.cuh"));
  EXPECT_EQ(std::ranges::count(warnings, '\n'), 1);
  EXPECT_EQ(session.counters().fallbacks, 1);
  expect_error([&] { load(graph, {.strict = true}).run(feeds); }, "MaxPool node 'z': NVRTC");
}

INSTANTIATE_TEST_SUITE_P(Gpu, Partitions, testing::Values(Device::kGpu));

}  // namespace
}  // namespace glowplug
