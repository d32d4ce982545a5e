#include <gmock/gmock.h>
#include <sys/mman.h>

#include <algorithm>

#include "core/mapped_pages.h"
#include "cpu/provider.h"

namespace glowplug::cpu {
namespace {

TEST(CpuTensors, ReuseMemoryOnlyOnceItIsDropped) {
  const auto provider = make_provider({1});
  const auto allocate = [&] { return provider->allocate(DType::kFloat32, {512, 512}); };
  Tensor first = allocate();
  const void* address = first.data();
  Tensor view = std::exchange(first, {}).viewed_as({4});
  const Tensor second = allocate();
  EXPECT_NE(second.data(), address);
  view = {};
  EXPECT_EQ(allocate().data(), address);
}

TEST(CpuTensors, OutliveTheProvider) {
  const Tensor tensor = make_provider({1})->allocate(DType::kFloat32, {512, 512});
  std::ranges::fill(tensor.as<float>(), 1);
  EXPECT_EQ(tensor.float_at(tensor.size() - 1), 1);
}

// Anonymous pages stand in for a file's: they read as zeros once released.
TEST(MappedPages, AreReleasedOnlyWithinATensorThatIsMarked) {
  constexpr int64_t kBytes = 1 << 20;
  auto* bytes =
      static_cast<uint8_t*>(mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  const std::shared_ptr<void> mapping(bytes, [](void* start) { munmap(start, kBytes); });
  std::fill_n(bytes, kBytes, 7);
  release_mapped_pages({DType::kUint8, {kBytes}, bytes, mapping});
  EXPECT_EQ(bytes[kBytes / 2], 7);
  release_mapped_pages({DType::kUint8, {kBytes - 2}, bytes + 1, mapped_owner(mapping)});
  EXPECT_THAT((std::array{bytes[0], bytes[kBytes / 2], bytes[kBytes - 1]}), ::testing::ElementsAre(7, 0, 7));
}

}  // namespace
}  // namespace glowplug::cpu
