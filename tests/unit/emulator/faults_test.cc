// The emulator shows the mistakes that it exists to find. Each kernel runs once right, and once with a planted bug.
#include <gmock/gmock.h>

#include <array>
#include <cmath>

#include "gpu/card.h"
#include "gpu/compiler.h"

namespace glowplug::gpu {
namespace {

using testing::Each;
using testing::IsNan;

constexpr unsigned kThreads = 64;
constexpr unsigned kSharedBytes = 1024;
using Results = std::array<float, kThreads>;

// The body sees `ones` and `results` with a float for each thread, `tile` in shared memory, and the flag `bug`.
Results run(std::string_view body, bool bug, bool overlaps = false) {
  const std::string source = fmt::format(R"(#include "ptx_sm90.cuh"
extern "C" __global__ void region(const float* ones, float* results, bool bug) {{
  const int i = threadIdx.x;
  float* tile = reinterpret_cast<float*>(shared_memory());
  const u32 barrier = shared_address(tile + blockDim.x);
  {}
}})",
                                         body);
  const Card card(0);
  const Card::Scope scope(card);
  nvrtc::Pool pool;
  const Owned<CUmodule> module = card.load_module(compile_kernel(source, {.arch = 90}, pool));
  CUfunction function = nullptr;
  check(driver().cuModuleGetFunction(&function, module.get(), "region"), "loading");
  Results values;
  values.fill(1);
  const std::array owners = {card.allocate(sizeof values), card.allocate(sizeof values)};
  std::array buffers = {address_of(owners[0].get()), address_of(owners[1].get())};
  card.copy(owners[0].get(), values.data(), sizeof values);
  std::array<void*, 3> arguments = {&buffers[0], &buffers[1], &bug};
  check(driver().cuMemsetD8Async(buffers[1], 0xff, sizeof values, CU_STREAM_PER_THREAD), "filling");
  CUlaunchAttribute overlap{CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
  overlap.value.programmaticStreamSerializationAllowed = overlaps ? 1 : 0;
  const CUlaunchConfig config{1, 1, 1, kThreads, 1, 1, kSharedBytes, CU_STREAM_PER_THREAD, &overlap, 1};
  check(driver().cuLaunchKernelEx(&config, function, arguments.data(), nullptr), "launching");
  card.copy(values.data(), owners[1].get(), sizeof values);
  return values;
}

void expect_poison_from_bug(std::string_view body) {
  EXPECT_THAT(run(body, false), Each(1));
  EXPECT_THAT(run(body, true), testing::Contains(IsNan()));
}

void expect_abort_from_bug(std::string_view body, const char* message) {
  EXPECT_THAT(run(body, false), Each(1));
  EXPECT_DEATH(run(body, true), message);
}

TEST(Emulator, ShowsAMissingStore) { expect_poison_from_bug("if (!bug || i > 0) results[i] = 1;"); }

TEST(Emulator, ShowsAMissingBarrier) {
  expect_poison_from_bug("tile[i] = 1; if (!bug) sync_block(); results[i] = tile[63 - i];");
}

TEST(Emulator, ShowsAWaitForTooFewCopies) {
  expect_poison_from_bug(R"(
    copy_async<4>(shared_address(tile + i), ones + i, true);
    commit_copies();
    if (bug) wait_for_copies<1>(); else wait_for_copies<0>();
    results[i] = tile[i];)");
}

TEST(Emulator, ShowsAWaitForTheWrongPhase) {
  expect_poison_from_bug(R"(
    if (i == 0) {
      barrier_init(barrier, 1);
      barrier_arrive_expecting(barrier, 256);
      copy_bulk(shared_address(tile), ones, 256, barrier);
    }
    sync_block();
    barrier_wait(barrier, bug);
    results[i] = tile[i];
    barrier_wait(barrier, 0);)");
}

TEST(Emulator, ReportsADeadlock) {
  expect_abort_from_bug(R"(
    if (i == 0) barrier_init(barrier, 64 + bug);
    sync_block();
    barrier_arrive(barrier);
    barrier_wait(barrier, 0);
    results[i] = 1;)",
                        "deadlock");
}

TEST(Emulator, ReportsAReadPastTheEndWithItsLine) {
  expect_abort_from_bug("results[i] = ones[i + bug];", "thread 63: access outside every allocation.*kernel.cu:6");
}

TEST(Emulator, ReportsAMisalignedVector) {
  expect_abort_from_bug("results[i] = (*reinterpret_cast<const Pack<float, 4>*>(ones + bug))[0];", "misaligned");
}

TEST(Emulator, ReportsAnActivationThatIsTouchedBeforeTheWait) {
  constexpr std::string_view kBody = R"(
    const float weight = ones[i];
    if (!bug || i < 32) wait_for_previous_kernel(1);
    results[i] = weight;)";
  EXPECT_THAT(run(kBody, false, true), Each(1));
  EXPECT_DEATH(run(kBody, true, true), "before the wait");
}

TEST(Emulator, KeepsTheHostOutOfDeviceMemory) {
  const Owned<char*> memory = Card(0).allocate(1);
  EXPECT_DEATH(*static_cast<volatile char*>(memory.get()) = 1, "");
}

}  // namespace
}  // namespace glowplug::gpu
