// Segments, variants and control flow, on each provider.
#include <future>

#include "unit/session/on_device.h"

namespace glowplug {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

using Structure = OnDevice;
using GpuStructure = OnDevice;

TEST_P(Structure, OnlyAFailedGuardCompilesAgain) {
  const Session session = load("g (float[?] a, float[?] b) => (float[?] y) { y = Add(a, b) }");
  const auto compiles = [&](const Numbers& a, const Numbers& b, const Numbers& expected) {
    const auto run = [&] { EXPECT_EQ(numbers_in(session.run({{"a", floats(a)}, {"b", floats(b)}})[0]), expected); };
    return log_of(run).contains("compiling");
  };
  EXPECT_TRUE(compiles({1, 2}, {10, 20}, {11, 22}));
  EXPECT_FALSE(compiles({1, 2, 3}, {1, 1, 2}, {2, 3, 5}));
  EXPECT_TRUE(compiles({1, 2, 3}, {5}, {6, 7, 8}));
  EXPECT_FALSE(compiles({1, 2}, {7}, {8, 9}));
  EXPECT_FALSE(compiles({1, 2}, {3, 4}, {4, 6}));
}

TEST_P(Structure, AConditionOnShapesEndsNoSegment) {
  const Session session = load(R"(g (float[n] x) => (float[] y) <int64 two = {2}> {
    count = Size(x)  few = Less(count, two)  a = Neg(x)
    b = If(few) <then_branch = t () => (float c) { c = Squeeze(a) }, else_branch = e () => (float[n] d) { d = Add(a, a) }>
    y = Abs(b)
  })");
  for (const Numbers& x : {Numbers{3}, Numbers{3, 4}}) {
    const Datum y = session.run({{"x", floats(x)}})[0];
    EXPECT_EQ(std::get<Tensor>(y).rank(), x.size() - 1);
    EXPECT_EQ(numbers_in(y)[0], 3 * x.size());
    EXPECT_EQ(session.explain({{"x", floats(x)}}).segments.size(), 1);
  }
}

TEST_P(Structure, ALoopCarriesAGrowingValueAndBuildsASequence) {
  const Session session = load(R"(g (int64 count, float[1] x) => (float[] grown, seq(float[]) all) {
    none = SequenceEmpty()
    grown, all = Loop(count, , x, none) <body = b (int64 i, bool go, float[] now, seq(float[]) before)
        => (bool on, float[] next, seq(float[]) after) {
      on = Identity(go)  twice = Add(now, now)  next = Concat<axis = 0>(x, twice)  after = SequenceInsert(before, next)
    }>
  })");
  const std::vector<Datum> results = session.run({{"count", scalar_of(DType::kInt64, 3)}, {"x", floats({1})}});
  EXPECT_THAT(numbers_in(results[0]), ElementsAre(1, 2, 4, 8));
  EXPECT_THAT(numbers_in(std::get<Sequence>(results[1]).at(1)), ElementsAre(1, 2, 4));
}

TEST_P(Structure, ThreadsShareASessionWhoseSizesDependOnData) {
  const Session session = load("g (float[n] x) => (int64[1,k] y) { found = NonZero(x)  y = Add(found, found) }");
  const auto check = [&](int ones) {
    Numbers x(8);
    Numbers expected;
    for (int i = 8 - ones; i < 8; ++i) {
      x[i] = 1;
      expected.push_back(2 * i);
    }
    for (int call = 0; call < 5; ++call) EXPECT_EQ(numbers_in(session.run({{"x", floats(x)}})[0]), expected);
  };
  std::vector<std::future<void>> threads;
  for (const int ones : {0, 1, 5, 8}) threads.push_back(std::async(std::launch::async, check, ones));
  for (auto& thread : threads) thread.get();
}

TEST_P(Structure, AnInputOverridesAnInitializerForOneCall) {
  const Session session = load("g (float[1] x, float[1] w) => (float[1] y) <float[1] w = {2}> { y = Mul(x, w) }");
  EXPECT_THAT(numbers_in(session.run({{"x", floats({3})}, {"w", floats({5})}})[0]), ElementsAre(15));
  EXPECT_THAT(numbers_in(session.run({{"x", floats({3})}})[0]), ElementsAre(6));
}

TEST_P(GpuStructure, AModelIsSplitBetweenTheProviders) {
  const Session session = load("g (float[n] x) => (float[n] y) { a = Neg(x)  b = Relu(a)  y = Add(b, x) }",
                               {.op_types_to_exclude = {"Relu"}});
  const Feeds feeds{{"x", floats({-1, 2})}};
  EXPECT_THAT(numbers_in(session.run(feeds)[0]), ElementsAre(0, 2));
  std::vector<std::string> places;
  for (const auto& [node, device, reason] : session.explain(feeds).nodes)
    places.push_back(fmt::format("{} {}", device, reason));
  EXPECT_THAT(places, ElementsAre("gpu ", "cpu its type is in op_types_to_exclude", "gpu "));
}

TEST_P(GpuStructure, WhatOverflowsFp16RunsInFp32FromThenOn) {
  const Session session =
      load("g (float[1,2] x) => (float[1,2] y) <float[2,2] w = {300, 0, 0, 1}> { a = MatMul(x, w)  y = MatMul(a, w) }",
           {.precision = Precision::kFp16});
  const auto log_for = [&](double x) {
    return log_of(
        [&] { EXPECT_THAT(numbers_in(session.run({{"x", floats({x, 1}, {{1, 2}})}})[0]), ElementsAre(x * 90000, 1)); });
  };
  EXPECT_THAT(log_for(2), testing::Not(HasSubstr("does not fit")));
  EXPECT_THAT(log_for(512), HasSubstr("MatMul node 'a' does not fit 16 bits"));
  EXPECT_EQ(log_for(1024), "");
}

INSTANTIATE_TEST_SUITE_P(Cpu, Structure, testing::Values(Device::kCpu));
INSTANTIATE_TEST_SUITE_P(Gpu, Structure, testing::Values(Device::kGpu));
INSTANTIATE_TEST_SUITE_P(Gpu, GpuStructure, testing::Values(Device::kGpu));

}  // namespace
}  // namespace glowplug
