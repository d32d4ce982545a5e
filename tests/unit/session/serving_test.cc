// Shapes, memory, threads and forks.
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <random>
#include <thread>

#include "gpu/card.h"
#include "session/foreign_tensors.h"
#include "unit/session/on_device.h"

namespace glowplug {
namespace {

using Serving = OnDevice;
using GpuServing = OnDevice;

Feeds ones(const Extents& extents) { return {{"x", floats(Numbers(element_count(extents), 1), extents)}}; }

void await_specialization(const Session& session) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(5);
  while (session.counters().specializations == 0) {
    ASSERT_LT(std::chrono::steady_clock::now(), deadline);
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

std::string tactic_for(const Session& session, const Feeds& feeds) {
  return session.explain(feeds).segments.at(0).kernels.at(0).tactic;
}

constexpr const char* kRowSums = "g (float[n,m] x, int64[1] axes) => (float[n,1] y) { y = ReduceSum(x, axes) }";

Feeds rows_of_ones(int64_t length) {
  Feeds feeds = ones({2, length});
  feeds["axes"] = tensor_of(DType::kInt64, {1});
  return feeds;
}

TEST_P(Serving, ANewLengthCompilesNothingInsideACall) {
  const Session session = load(R"(g (float[1,2,n] x) => (float[1,2,m] y) <float[2,2,2] w = {1, 0, 0, 1, 0, 1, 1, 0}> {
    a = Conv(x, w)  b = Conv(a, w)  y = Conv(b, w)
  })");
  for (const int64_t length : {1444, 1182, 614, 874, 1743, 2033}) {
    EXPECT_EQ(numbers_in(session.run(ones({1, 2, length}))[0]), Numbers(2 * (length - 3), 8));
  }
  EXPECT_EQ(session.counters().compiles, 1);
}

TEST_P(Serving, ParallelCallsKeepTheirResultsApart) {
  const Session session =
      load("g (float[n] x) => (float[n] y) { a = Neg(x)  b = Neg(a)  y = Add(b, x) }", {.optimize = false});
  on_threads(8, [&](int thread) {
    for (int call = 0; call < 1000; ++call) {
      ASSERT_TRUE(doubles(session, 2 + (call + thread) % 5, 1000 * thread + call));
      if (call % 250 == thread) session.trim();
    }
  });
}

TEST_P(Serving, AReplayReadsNewValuesAndLeavesEarlierOutputs) {
  const Session session = load("g (float[2] x) => (float[2] y) { a = Neg(x)  y = Sub(x, a) }", {.optimize = false});
  const Tensor reused = floats({0, 0});
  std::vector<Datum> outputs;
  for (int call = 0; call < 20; ++call) {
    const Tensor x = call < 10 ? floats({0, 0}) : reused;
    x.set_float(1, call);
    outputs.push_back(session.run({{"x", x}})[0]);
  }
  for (int call = 0; call < 20; ++call) EXPECT_THAT(numbers_in(outputs[call]), testing::ElementsAre(0, 2 * call));
}

TEST_P(Serving, ProfilesMustAgree) {
  const auto refuses = [](const char* min, const char* opt, const char* max, const char* words) {
    const Options options{.profile_min_shapes = min, .profile_opt_shapes = opt, .profile_max_shapes = max};
    expect_error([&] { load("g (float[n,2] x, float[n,2] z) => (float[n,2] y) { y = Add(x, z) }", options); }, words);
  };
  const char* small = "x:1x2,z:1x2";
  refuses("x:3x2,z:3x2", small, small, "'x' goes from [3,2] to [1,2]");
  refuses(small, small, "", "hold 1, 1 and 0 profile(s)");
  refuses(small, "x:1x2,z:1x2,x:2x2", small, "'z' has 1 shape(s), but 'x' has 2");
  refuses(small, "x:1x2", small, "profile_opt_shapes: input 'z' is missing");
  refuses(small, small, "x:1x3,z:1x3", "profile_max_shapes: input 'x' has size 3");
  refuses("x:1x2,q:1x2", small, small, "'q'");
  refuses("x:1x-2", small, small, "got 'x:1x-2'");
}

TEST_P(GpuServing, ProfilesBuildAtLoadAndOtherShapesStillRun) {
  const Session session =
      load(R"(g (float[n] "x:0") => (float[n] y) { y = Add("x:0", "x:0") })", {.profile_min_shapes = "x:0:2, x:0:50,",
                                                                               .profile_opt_shapes = "x:0:8,x:0:60",
                                                                               .profile_max_shapes = "x:0:12,x:0:100"});
  EXPECT_EQ(session.counters().compiles, 3);  // 12, 50 and 100 are near others
  for (const int size : {2, 8, 77, 500}) {
    EXPECT_EQ(numbers_in(session.run({{"x:0", floats(Numbers(size, 1))}})[0]), Numbers(size, 2));
  }
  EXPECT_EQ(session.counters().compiles, 3);
}

TEST_P(GpuServing, ARecurringShapeGetsItsOwnTacticsInTheBackground) {
  const Session session = load(kRowSums);
  const std::string for_short = tactic_for(session, rows_of_ones(8));
  const std::string for_long = tactic_for(load(kRowSums), rows_of_ones(2000));
  ASSERT_NE(for_short, for_long);
  EXPECT_EQ(tactic_for(session, rows_of_ones(2000)), for_short);
  for (int call = 0; call < 2; ++call) EXPECT_EQ(numbers_in(session.run(rows_of_ones(2000))[0]), Numbers(2, 2000));
  await_specialization(session);
  EXPECT_EQ(tactic_for(session, rows_of_ones(1900)), for_long);
  EXPECT_EQ(tactic_for(session, rows_of_ones(8)), for_short);
  EXPECT_EQ(numbers_in(session.run(rows_of_ones(1900))[0]), Numbers(2, 1900));
  EXPECT_EQ(session.counters().compiles, 1);
}

TEST_P(GpuServing, WarmingUpSpecializesAtOnce) {
  const Session session = load(kRowSums);
  const std::string for_short = tactic_for(session, rows_of_ones(8));
  session.warm_up(rows_of_ones(2000));
  EXPECT_NE(tactic_for(session, rows_of_ones(2000)), for_short);
  EXPECT_EQ(session.counters().compiles, 2);
}

TEST_P(GpuServing, ADeterministicResultDoesNotDependOnEarlierCalls) {
  Feeds feeds = rows_of_ones(2000);
  for (int i = 0; i < 4000; ++i) std::get<Tensor>(feeds["x"]).set_float(i, 1e3 / (i + 1));
  const Session session = load(kRowSums, {.deterministic = true});
  session.run(rows_of_ones(8));
  EXPECT_EQ(tactic_for(session, feeds), tactic_for(load(kRowSums), feeds));
  EXPECT_EQ(numbers_in(session.run(feeds)[0]), numbers_in(load(kRowSums).run(feeds)[0]));
}

TEST_P(GpuServing, ADeterministicSessionForgetsAnOverflow) {
  const Session session =
      load("g (float[1,2] x) => (float[1,2] y) <float[2,2] w = {300, 0, 0, 1}> { a = MatMul(x, w)  y = MatMul(a, w) }",
           {.precision = Precision::kFp16, .deterministic = true});
  const auto run = [&](double x) { return numbers_in(session.run({{"x", floats({x, 4097}, {{1, 2}})}})[0]); };
  const Numbers narrow = run(2);
  EXPECT_THAT(run(512), testing::ElementsAre(512 * 90000, 4097));
  EXPECT_NE(narrow[1], 4097);
  EXPECT_EQ(run(2), narrow);
  EXPECT_EQ(session.counters().widenings, 1);
}

TEST_P(GpuServing, MemoryLevelsOffAndTrimmingReturnsIt) {
  constexpr int kLongest = 200;
  const Session session = load(kDoubling);
  std::mt19937 random(0);
  for (int call = 0; call < 5000; ++call) ASSERT_TRUE(doubles(session, 2 + static_cast<int>(random() % kLongest)));
  EXPECT_LT(session.counters().device_bytes, 8 * 2 * kLongest * sizeof(float));
  EXPECT_GT(session.counters().device_bytes, 0);
  session.trim();
  EXPECT_EQ(session.counters().device_bytes, 0);
  EXPECT_TRUE(doubles(session, 5));
}

// GPU memory takes up addresses of the process too.
TEST_P(GpuServing, DroppedSessionsReturnTheirMemory) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "the count would include what ThreadSanitizer maps";
#endif
  constexpr int kSessions = 100;
  const Tensor x = floats(Numbers(1 << 21, 7));
  const auto bytes_mapped_after = [&](int sessions) {
    for (int i = 0; i < sessions; ++i) {
      const Session session = load("g (float[n] x, int64[1] at) => (float[1] y) { y = Gather(x, at) }");
      EXPECT_EQ(numbers_in(session.run({{"x", x}, {"at", tensor_of(DType::kInt64, {5})}})[0]), Numbers{7});
      EXPECT_GE(session.counters().device_bytes, x.bytes());
    }
    int64_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    return pages * getpagesize();
  };
  const int64_t before = bytes_mapped_after(2);
  EXPECT_GT(before, 0);
  EXPECT_LT(bytes_mapped_after(kSessions) - before, static_cast<int64_t>(x.bytes()) * kSessions / 4);
}

TEST_P(GpuServing, TheMemoryLimitRefusesOnlyWhatCannotFit) {
  const Session session = load(kDoubling, {.gpu_mem_limit = 9000});
  EXPECT_TRUE(doubles(session, 900));
  EXPECT_TRUE(doubles(session, 1000));  // fits only without the slack of a growing arena
  expect_error([&] { doubles(session, 2000); }, "gpu_mem_limit is 9000 bytes");
  EXPECT_TRUE(doubles(session, 10));
}

TEST_P(GpuServing, ACallWaitsForTheApplicationsStream) {
  const gpu::Card card(0);
  const gpu::Owned<CUstream> stream = card.make_stream();
  const Tensor source = allocate_on_card(0, DType::kFloat32, {2});
  const Tensor x = allocate_on_card(0, DType::kFloat32, {2});
  card.copy(source.data(), floats({3, 4}).data(), source.bytes());
  const Session session = load(kDoubling, {.user_compute_stream = reinterpret_cast<uintptr_t>(stream.get())});
  session.warm_up({{"x", source}});
  const gpu::Card::Scope scope(card);
  gpu::copy_async(x.data(), source.data(), x.bytes(), stream.get());
  EXPECT_THAT(numbers_in(session.run({{"x", x}})[0]), testing::ElementsAre(6, 8));
}

// Runs `action` in each of `count` forked processes at once, and says whether all gave true.
bool in_forks(int count, const std::function<bool()>& action) {
  std::vector<pid_t> children;
  for (int i = 0; i < count; ++i) {
    if (children.emplace_back(fork()) != 0) continue;
    alarm(300);
    _exit(action() ? 0 : 1);
  }
  const auto has_failed = [](pid_t child) {
    int status = 0;
    return waitpid(child, &status, 0) != child || status != 0;
  };
  return std::ranges::count_if(children, has_failed) == 0;
}

bool fails_for_the_fork(const std::function<void()>& action) {
  return testing::Matches(testing::ThrowsMessage<Error>(testing::HasSubstr("fork")))(action);
}

TEST_P(Serving, AnInheritedSessionWorksOnTheCpuAndRaisesOnTheGpu) {
  constexpr int kSize = 1 << 16;  // starts the CPU's threads
  std::optional<Session> session = load(kDoubling, {.threads = 2});
  ASSERT_TRUE(doubles(*session, kSize));
  EXPECT_TRUE(in_forks(1, [&] {
    const bool is_right = GetParam() == Device::kCpu ? doubles(*session, kSize)
                                                     : fails_for_the_fork([&] { doubles(*session, 2); }) &&
                                                           fails_for_the_fork([] { load(kDoubling); });
    session.reset();
    return is_right;
  }));
  EXPECT_TRUE(doubles(*session, 2));
}

class Workers : public OnDevice {
  void SetUp() override {
    if (!gpu::is_installed()) GTEST_SKIP() << "no GPU";
  }
};

TEST_P(Workers, ForkedAfterListingProvidersShareOneCache) {
  const auto compiles_at_most = [](uint64_t kernels) {
    return [kernels] {
      const Session session = load(kDoubling);
      return doubles(session, 4) && session.counters().kernels_compiled <= kernels;
    };
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // a new process, in which CUDA has not started
  EXPECT_EXIT(_exit(in_forks(4, compiles_at_most(1)) && in_forks(4, compiles_at_most(0)) ? 0 : 1),
              testing::ExitedWithCode(0), "");
}

INSTANTIATE_TEST_SUITE_P(Cpu, Serving, testing::Values(Device::kCpu));
INSTANTIATE_TEST_SUITE_P(Gpu, Serving, testing::Values(Device::kGpu));
INSTANTIATE_TEST_SUITE_P(Gpu, GpuServing, testing::Values(Device::kGpu));
INSTANTIATE_TEST_SUITE_P(Gpu, Workers, testing::Values(Device::kGpu));

}  // namespace
}  // namespace glowplug
