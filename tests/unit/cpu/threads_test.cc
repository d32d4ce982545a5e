#include <gmock/gmock.h>
#include <unistd.h>

#include <fstream>
#include <stdexcept>

#include "core/host.h"
#include "cpu/provider.h"
#include "cpu/thread_pool.h"
#include "support/compare.h"
#include "support/graph_cases.h"

namespace glowplug::cpu {
namespace {

TEST(ThreadPool, RunsEachItemOnceInEveryLoop) {
  ThreadPool pool(3);
  for (int count = 0; count < 200; ++count) {
    std::vector<int> visits(count);
    pool.for_each(count, [&](int64_t item, int thread) { visits[item] += thread < pool.threads() ? 1 : 2; });
    ASSERT_THAT(visits, ::testing::Each(1));
  }
}

TEST(ThreadPool, PassesOnAnExceptionAndStaysUsable) {
  ThreadPool pool(3);
  const auto fail_late = [](int64_t item, int) {
    if (item == 90) throw std::runtime_error("bad item");
  };
  EXPECT_THROW(pool.for_each(100, fail_late), std::runtime_error);
  std::atomic<int64_t> sum = 0;
  pool.for_each(100, [&](int64_t item, int) { sum += item; });
  EXPECT_EQ(sum, 4950);
}

TEST(ThreadPool, ALoopMayStartAnother) {
  ThreadPool pool(2);
  std::atomic<int> visits = 0;
  pool.for_each(8, [&](int64_t, int) { pool.for_each(8, [&](int64_t, int) { ++visits; }); });
  EXPECT_EQ(visits, 64);
}

TEST(CpuEngine, ParallelCallsOfMixedSizesMatchSerialOnes) {
  const auto provider = make_provider({2});
  const testing::CompiledCase compiled(*provider, testing::graph_case("feed_forward"), {14}, true);
  const auto run = [&](int64_t rows) {
    const Extents sizes{rows};
    const std::vector<Tensor> outputs = compiled.make_outputs(sizes);
    compiled.engine().run({sizes, compiled.make_inputs(sizes, rows), outputs});
    return outputs[0];
  };
  std::vector<std::jthread> callers;
  for (const int64_t rows : {14, 33, 70, 71}) {
    ASSERT_TRUE(compiled.holds_for({rows}));
    callers.emplace_back([&, rows, expected = run(rows)] {
      for (int call = 0; call < 30; ++call) EXPECT_EQ(testing::difference(run(rows), expected, {}), std::nullopt);
    });
  }
}

class CgroupQuota : public ::testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root_); }

  void write(const std::filesystem::path& file, const char* text) const {
    std::filesystem::create_directories((root_ / file).parent_path());
    std::ofstream(root_ / file) << text;
  }

  std::filesystem::path root_ = ::testing::TempDir() + "glowplug_cgroup_" + std::to_string(getpid());
};

TEST_F(CgroupQuota, TakesTheTightestAncestorInVersionTwo) {
  write("proc/self/cgroup", "0::/pods/app\n");
  write("sys/fs/cgroup/pods/app/cpu.max", "max 100000\n");
  EXPECT_EQ(cgroup_quota(root_), std::nullopt);
  write("sys/fs/cgroup/cpu.max", "800000 100000\n");
  write("sys/fs/cgroup/pods/cpu.max", "250000 100000\n");
  EXPECT_EQ(cgroup_quota(root_), 3);
}

TEST_F(CgroupQuota, ReadsOnlyTheCpuControllerInVersionOne) {
  write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/app\n");
  for (const std::string group : {"sys/fs/cgroup/cpu/", "sys/fs/cgroup/cpu/app/", "sys/fs/cgroup/cpu/other/"}) {
    write(group + "cpu.cfs_period_us", "100000\n");
  }
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  write("sys/fs/cgroup/cpu/app/cpu.cfs_quota_us", "400000\n");
  write("sys/fs/cgroup/cpu/other/cpu.cfs_quota_us", "100000\n");
  EXPECT_EQ(cgroup_quota(root_), 4);
}

}  // namespace
}  // namespace glowplug::cpu
