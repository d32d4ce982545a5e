#include "provider/lru_cache.h"

#include <gmock/gmock.h>

#include <array>
#include <stdexcept>

namespace glowplug {
namespace {

TEST(LruCache, DropsTheEntryThatWasUsedLongestAgo) {
  LruCache<int, int> cache(2);
  std::vector<int> made;
  for (const int key : {1, 2, 1, 3, 1, 2}) {
    EXPECT_EQ(*cache.get_or_create(key, [&] { return 10 * made.emplace_back(key); }), 10 * key);
  }
  EXPECT_THAT(made, testing::ElementsAre(1, 2, 3, 2));
  EXPECT_EQ(cache.size(), 2);
}

TEST(LruCache, AnEvictedValueLivesOnlyWhileItIsHeld) {
  LruCache<int, int> cache(1);
  auto held = cache.get_or_create(1, [] { return 7; });
  const std::weak_ptr<int> watched = held;
  cache.get_or_create(2, [] { return 8; });
  EXPECT_EQ(*held, 7);
  held.reset();
  EXPECT_TRUE(watched.expired());
}

TEST(LruCache, OverlappingMissesShareTheFirstResult) {
  LruCache<int, int> cache(4);
  const auto slow = cache.get_or_create(1, [&] { return *cache.get_or_create(1, [] { return 5; }) + 1; });
  EXPECT_EQ(*slow, 5);
  EXPECT_EQ(cache.size(), 1);
}

TEST(LruCache, AFailureLeavesNoEntry) {
  LruCache<int, int> cache(4);
  EXPECT_THROW(cache.get_or_create(1, []() -> int { throw std::runtime_error("no plan"); }), std::runtime_error);
  EXPECT_EQ(*cache.get_or_create(1, [] { return 3; }), 3);
}

TEST(PlanCache, KeepsItsOwnCopyOfTheSymbols) {
  PlanCache<int64_t> cache(4);
  std::array<int64_t, 2> symbols{1, 128};
  const auto plan = [&] { return *cache.get_or_create(std::span<const int64_t>(symbols), [&] { return symbols[1]; }); };
  EXPECT_EQ(plan(), 128);
  symbols[1] = 64;
  EXPECT_EQ(plan(), 64);
  EXPECT_EQ(cache.size(), 2);
}

}  // namespace
}  // namespace glowplug
