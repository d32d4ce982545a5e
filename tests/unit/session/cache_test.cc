#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <thread>

#include "unit/session/on_device.h"

namespace glowplug {
namespace {

namespace fs = std::filesystem;
using gpu::DiskCache;
using Cache = OnDevice;

DiskCache test_cache(uint64_t max_bytes = UINT64_MAX) { return DiskCache({.enabled = true, .max_bytes = max_bytes}); }

Counters after_doubling(const Session& session) {
  EXPECT_TRUE(doubles(session, 4));
  return session.counters();
}

TEST(DiskCache, AnyDamageIsAMiss) {
  const DiskCache cache = test_cache();
  const std::string result("a\0b", 3);
  cache.store(DiskCache::kKernel, "key", result);
  EXPECT_EQ(cache.find(DiskCache::kKernel, "key"), result);
  EXPECT_EQ(cache.find(DiskCache::kKernel, "other"), std::nullopt);
  const DiskCache::Entry entry = cache.entries().at(0);
  for (size_t place = 0; place < entry.bytes; ++place) {
    cache.store(DiskCache::kKernel, "key", result);
    std::fstream(entry.path).seekp(static_cast<std::streamoff>(place)).put('#');
    EXPECT_EQ(cache.find(DiskCache::kKernel, "key"), std::nullopt) << place;
    fs::resize_file(entry.path, place);
    EXPECT_EQ(cache.find(DiskCache::kKernel, "key"), std::nullopt) << place;
  }
}

TEST(DiskCache, ShrinkingDropsTheLeastRecentlyUsedAndNothingForeign) {
  const DiskCache cache = test_cache();
  for (const char* key : {"a", "b", "c"}) cache.store(DiskCache::kKernel, key, "result");
  for (const auto& entry : cache.entries()) fs::last_write_time(entry.path, entry.last_used - std::chrono::hours(1));
  const fs::path foreign = cache.folder() / "model.glowplug-kernel";
  std::ofstream(foreign) << "a user's file";
  cache.find(DiskCache::kKernel, "a");
  test_cache(cache.entries()[0].bytes).shrink();
  EXPECT_EQ(cache.entries().size(), 1);
  EXPECT_EQ(cache.find(DiskCache::kKernel, "a"), "result");
  test_cache(0).shrink();
  EXPECT_TRUE(fs::exists(foreign));
}

TEST(DiskCache, AKilledWriterLosesNoEntry) {
  const DiskCache cache = test_cache();
  const std::array results{std::string(100'000, 'a'), std::string(150'000, 'b')};
  const std::array kinds{DiskCache::kKernel, DiskCache::kTuning};
  for (const std::string_view kind : kinds) cache.store(kind, "key", results[0]);
  for (int round = 0; round < 100; ++round) {
    const pid_t writer = fork();
    ASSERT_GE(writer, 0);
    if (writer == 0) {
      raise(SIGSTOP);
      for (size_t turn = round;; ++turn) cache.store(kinds[turn % 2], "key", results[turn / 2 % 2]);
    }
    waitpid(writer, nullptr, WUNTRACED);  // so that the time below is spent on writing
    kill(writer, SIGCONT);
    std::this_thread::sleep_for(std::chrono::microseconds(200 + 37 * round));
    kill(writer, SIGKILL);
    waitpid(writer, nullptr, 0);
    for (const std::string_view kind : kinds) ASSERT_EQ(std::ranges::count(results, cache.find(kind, "key")), 1);
  }
  test_cache(0).shrink();
  EXPECT_TRUE(fs::is_empty(cache.folder())) << "unfinished files stay for ever";
}

TEST(DiskCache, TheUsersOwnIsPrivateAndNeedsAHome) {
  const fs::path home = test_cache().folder();
  const ScopedVariable unnamed("GLOWPLUG_CACHE_DIR", "");
  const ScopedVariable no_caches("XDG_CACHE_HOME", "");
  const ScopedVariable own_home("HOME", home);
  test_cache().store(DiskCache::kKernel, "key", "result");
  EXPECT_EQ(fs::status(home / ".cache" / "glowplug").permissions(), fs::perms::owner_all);
  const ScopedVariable no_home("HOME", "");
  EXPECT_EQ(test_cache().folder(), "");
}

TEST(DiskCache, AnotherUserWithNoHomeReadsABakedOne) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can become another user";
  test_cache().store(DiskCache::kKernel, "key", "result");
  const ScopedVariable no_home("HOME", "");
  constexpr uid_t kNobody = 65534;
  ASSERT_EQ(seteuid(kNobody), 0);
  EXPECT_EQ(test_cache().find(DiskCache::kKernel, "key"), "result");
  test_cache(0).shrink();
  ASSERT_EQ(seteuid(0), 0);
  EXPECT_EQ(test_cache().entries().size(), 1);
}

TEST_P(Cache, ASecondSessionCompilesNothing) {
  EXPECT_EQ(after_doubling(load(kDoubling)).kernels_compiled, 1);
  const Counters again = after_doubling(load(kDoubling));
  EXPECT_EQ(again.kernels_compiled, 0);
  EXPECT_EQ(again.cache_hits, 1);
  EXPECT_EQ(after_doubling(load(kDoubling, {.cache = false})).kernels_compiled, 1);
  EXPECT_EQ(after_doubling(load(kDoubling, {.gpu_arch = "sm_75"})).cache_hits, 0);
}

TEST_P(Cache, ADamagedEntryIsBuiltAgain) {
  after_doubling(load(kDoubling));
  const DiskCache::Entry entry = test_cache().entries().at(0);
  fs::resize_file(entry.path, entry.bytes - 1);
  EXPECT_EQ(after_doubling(load(kDoubling)).kernels_compiled, 1);
  EXPECT_EQ(after_doubling(load(kDoubling)).kernels_compiled, 0);
}

TEST_P(Cache, AFolderThatCannotBeWrittenCostsOneWarning) {
  after_doubling(load(kDoubling));
  const Session session = load(kDoubling, {.cache_dir = test_cache().entries().at(0).path / "inside a file"});
  EXPECT_THAT(log_of([&] { after_doubling(session); }), testing::HasSubstr("cannot write to the cache"));
}

std::string scaling(int factor) {
  return fmt::format("g (float[1,2] x) => (float[1,2] y) <float[2,2] w = {{{0}, 0, 0, {0}}}> {{ y = MatMul(x, w) }}",
                     factor);
}

Numbers scaled(const Session& session) { return numbers_in(session.run({{"x", floats({3, 4}, {{1, 2}})}})[0]); }

TEST_P(Cache, OtherWeightsGiveTheirOwnAnswers) {
  EXPECT_THAT(scaled(load(scaling(1))), testing::ElementsAre(3, 4));
  const Session session = load(scaling(2));
  EXPECT_THAT(scaled(session), testing::ElementsAre(6, 8));
  EXPECT_EQ(session.counters().kernels_compiled, 0);
}

TEST_P(Cache, OtherShapesGiveTheirOwnAnswers) {
  std::vector<std::pair<std::string, int>> shapes = {{"3", 3}, {"4", 4}, {"n", 5}};
  do {
    for (const auto& [declared, size] : shapes) {
      const Session session = load(fmt::format("g (float[{0}] x) => (float[{0}] y) {{ y = Add(x, x) }}", declared));
      EXPECT_TRUE(doubles(session, size)) << declared;
    }
  } while (std::ranges::next_permutation(shapes).found);
}

TEST_P(Cache, DepthAddsNoKernels) {
  const auto kernels_for = [](int depth) {
    std::string blocks = "h0 = Identity(x)";
    for (int i = 0; i < depth; ++i) {
      blocks += fmt::format(
          "  w{0} = Constant<value = float[2,2] {{{1}, 0, 0, 1}}>()  p{0} = MatMul(h{0}, w{0})  h{2} = Relu(p{0})", i,
          -i, i + 1);
    }
    const Session session =
        load(fmt::format("g (float[1,2] x) => (float[1,2] h{}) {{ {} }}", depth, blocks), {.cache = false});
    EXPECT_THAT(scaled(session), testing::ElementsAre(0, 4));
    return session.counters().kernels_compiled;
  };
  EXPECT_LE(kernels_for(12), kernels_for(1) + 2);
  EXPECT_EQ(kernels_for(48), kernels_for(12));
}

TEST(CompiledModels, ThoseOfOtherRuntimesAreRefused) {
  using namespace std::string_literals;
  for (const std::string& engine : {"ftrt\0\0\0\0"s, "\2\0\0\0{}ftrt\0"s}) {
    expect_error([&] { Session::from_bytes(engine, {}); }, "a TensorRT engine");
  }
  expect_error([] { load_text("g (float[1] x) => (float[1] y) { y = com.microsoft.EPContext(x) }"); },
               "another runtime's compiled engine");
}

TEST_P(Cache, ATunedChoiceIsRemembered) {
  const auto tunes = [](const Session& session) {
    return log_of([&] { EXPECT_THAT(scaled(session), testing::ElementsAre(6, 8)); }).contains("neighbours");
  };
  const auto tactic = [](const Session& session) {
    return session.explain({{"x", floats({3, 4}, {{1, 2}})}}).segments.at(0).kernels.at(0).tactic;
  };
  const Session first = load(scaling(2), {.gpu_tune = true});
  const Session second = load(scaling(2), {.gpu_tune = true});
  EXPECT_FALSE(tunes(load(scaling(2), {.gpu_tune = true, .deterministic = true})));
  EXPECT_TRUE(tunes(first));
  EXPECT_FALSE(tunes(second));
  EXPECT_EQ(tactic(second), tactic(first));
  EXPECT_EQ(second.counters().cache_hits, 1);
}

TEST_P(Cache, ABusySessionIsTunedInTheBackground) {
  const Session session = load(scaling(2));
  const auto has_tuned = [] {
    return std::ranges::contains(test_cache().entries(), gpu::DiskCache::kTuning, &gpu::DiskCache::Entry::kind);
  };
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(5);
  for (int calls = 0; !has_tuned() && std::chrono::steady_clock::now() < deadline; ++calls) {
    ASSERT_THAT(scaled(session), testing::ElementsAre(6, 8));
    if (calls > 1000) std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  EXPECT_TRUE(has_tuned());
  EXPECT_THAT(scaled(session), testing::ElementsAre(6, 8));
  EXPECT_EQ(session.counters().compiles, 1);
}

TEST_P(Cache, ThreadsLoadAtOnceIntoAnEmptyOne) {
  on_threads(8, [](int) { after_doubling(load(kDoubling)); });
  EXPECT_EQ(test_cache().entries().size(), 1);
  EXPECT_EQ(after_doubling(load(kDoubling)).kernels_compiled, 0);
}

INSTANTIATE_TEST_SUITE_P(Gpu, Cache, testing::Values(Device::kGpu));

}  // namespace
}  // namespace glowplug
