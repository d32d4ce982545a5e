#include "provider/memory_plan.h"

#include <gmock/gmock.h>

#include <random>

namespace glowplug {
namespace {

using Kind = ir::Step::Kind;

int add_buffer(ir::Schedule& schedule, Dim floats, ir::Buffer::Role role = ir::Buffer::Role::kTemporary) {
  schedule.buffers.push_back({.role = role, .size = std::move(floats)});
  return static_cast<int>(schedule.buffers.size()) - 1;
}

void add_region(ir::Schedule& schedule, const std::vector<int>& read, int written) {
  ir::Region& region = schedule.regions.emplace_back();
  for (const int buffer : read) region.steps.push_back({.kind = Kind::kLoad, .access = {buffer}});
  region.steps.push_back({.kind = Kind::kStore, .access = {written}});
}

ir::Schedule chain(int links, const Dim& floats) {
  ir::Schedule schedule;
  int last = add_buffer(schedule, floats, ir::Buffer::Role::kInput);
  for (int link = 0; link < links; ++link) {
    const int next = add_buffer(schedule, floats);
    add_region(schedule, {std::exchange(last, next)}, next);
  }
  return schedule;
}

TEST(MemoryPlan, AChainNeedsTwoBuffersAtEachSize) {
  const ir::Schedule schedule = chain(9, Dim::symbol(0) * 64);
  EXPECT_EQ(plan_memory(schedule, Extents{1}).bytes, 2 * 256);
  EXPECT_EQ(plan_memory(schedule, Extents{int64_t{1} << 30}).bytes, size_t{2} << 38);
  EXPECT_EQ(plan_memory(schedule, Extents{0}).bytes, 0);
}

TEST(MemoryPlan, WithoutReuseEveryTemporaryHasItsOwnBytes) {
  EXPECT_EQ(plan_memory(chain(9, 1), {}, false).bytes, 9 * kBufferAlignment);
}

TEST(MemoryPlan, PortsConstantsAndUntouchedBuffersTakeNoRoom) {
  ir::Schedule schedule;
  const int input = add_buffer(schedule, 1000, ir::Buffer::Role::kInput);
  const int constant = add_buffer(schedule, 1000, ir::Buffer::Role::kConstant);
  add_buffer(schedule, 1000);
  add_region(schedule, {input, constant}, add_buffer(schedule, 1000, ir::Buffer::Role::kOutput));
  EXPECT_EQ(plan_memory(schedule, {}).bytes, 0);
}

TEST(MemoryPlan, BuffersThatAreAliveTogetherNeverOverlap) {
  constexpr int kBuffers = 60;
  for (unsigned seed = 0; seed < 50; ++seed) {
    std::mt19937 random(seed);
    ir::Schedule schedule;
    std::vector<int> last_use(kBuffers);  // region i writes buffer i
    for (int region = 0; region < kBuffers; ++region) {
      std::vector<int> read;
      if (region > 0) read = {region - 1, static_cast<int>(random() % region)};
      add_region(schedule, read, add_buffer(schedule, static_cast<int64_t>(1 + random() % 3000)));
      for (const int buffer : read) last_use[buffer] = region;
    }
    const MemoryPlan plan = plan_memory(schedule, {});
    const auto end_of = [&](int buffer) { return plan.offsets[buffer] + 4 * schedule.buffers[buffer].size.constant(); };
    for (int early = 0; early < kBuffers; ++early) {
      ASSERT_EQ(plan.offsets[early] % kBufferAlignment, 0);
      ASSERT_LE(end_of(early), plan.bytes);
      for (int late = early + 1; late <= last_use[early]; ++late) {
        ASSERT_TRUE(end_of(early) <= plan.offsets[late] || end_of(late) <= plan.offsets[early]) << "seed " << seed;
      }
    }
    EXPECT_LT(plan.bytes, plan_memory(schedule, {}, false).bytes);
  }
}

}  // namespace
}  // namespace glowplug
