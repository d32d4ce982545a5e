// Gives each test an empty cache, so that none touches the user's.
#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

namespace glowplug {
namespace {

class OwnCache : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo& /*test*/) override { setenv("GLOWPLUG_CACHE_DIR", folder_.c_str(), 1); }
  void OnTestEnd(const testing::TestInfo& /*test*/) override { std::filesystem::remove_all(folder_); }

  std::string folder_ = testing::TempDir() + "glowplug-cache-" + std::to_string(getpid());
};

[[maybe_unused]] const bool kHasOwnCache = (testing::UnitTest::GetInstance()->listeners().Append(new OwnCache), true);

}  // namespace
}  // namespace glowplug
