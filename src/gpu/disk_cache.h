#pragma once

#include <cstdint>
#include <filesystem>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace glowplug::gpu {

// A folder of results that are slow to make. Each file holds all that its result was made from, as its key, so none
// can be stale. Any number of threads and processes may share the folder. A failure to read or write is a miss.
class DiskCache {
 public:
  static constexpr std::string_view kKernel = "kernel";
  static constexpr std::string_view kTuning = "tuning";

  struct Settings {
    bool enabled = false;
    std::filesystem::path folder;  // empty: GLOWPLUG_CACHE_DIR, or else the user's own
    uint64_t max_bytes = UINT64_MAX;
  };
  struct Entry {
    std::filesystem::path path;
    std::string kind;  // or "unfinished"
    uint64_t bytes = 0;
    std::filesystem::file_time_type last_used;
  };

  explicit DiskCache(const Settings& settings);
  const std::filesystem::path& folder() const { return folder_; }  // empty if there is no cache

  std::optional<std::string> find(std::string_view kind, std::string_view key) const;
  void store(std::string_view kind, std::string_view key, std::string_view result) const;
  // Drops the least recently used entries, until the rest fit.
  void shrink() const;
  // Leaves out every file that a cache did not write. The most recently used come first.
  std::vector<Entry> entries() const;

 private:
  std::filesystem::path path_of(std::string_view kind, std::string_view key) const;
  void make_folder() const;

  std::filesystem::path folder_;
  bool is_users_own_ = false;
  uint64_t max_bytes_;
  mutable std::once_flag warned_;
};

// An entry holds its key and a checksum. unseal gives nothing if either is wrong.
std::string seal(std::string_view key, std::string_view result);
std::optional<std::string> unseal(std::string_view key, std::string_view entry);

// A 128-bit hash, in hexadecimal.
std::string digest(std::string_view text);

}  // namespace glowplug::gpu
