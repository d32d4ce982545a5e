#include <map>

#include "cli/commands.h"
#include "cli/text.h"
#include "core/error.h"
#include "gpu/disk_cache.h"

namespace glowplug::cli {
namespace {

// Prints the folder's name first.
std::vector<gpu::DiskCache::Entry> open_cache(const Options& options) {
  const gpu::DiskCache cache({.enabled = true, .folder = options.cache_dir});
  if (cache.folder().empty()) fail(ErrorKind::kInvalidArgument, "there is no cache: set HOME or GLOWPLUG_CACHE_DIR");
  // A session takes a folder that it cannot read for an empty one, but here that is an error.
  if (std::filesystem::exists(cache.folder())) std::filesystem::directory_iterator{cache.folder()};
  fmt::print("Cache: {}\n", cache.folder().string());
  return cache.entries();
}

}  // namespace

void list_cache(const Options& options) {
  std::map<std::string, std::pair<size_t, uint64_t>> totals;
  for (const gpu::DiskCache::Entry& entry : open_cache(options)) {
    auto& [files, bytes] = totals[entry.kind];
    ++files;
    bytes += entry.bytes;
  }
  if (totals.empty()) return fmt::print("It is empty.\n");
  std::vector<Row> rows = {{"Kind", "Files", "Bytes"}};
  for (const auto& [kind, total] : totals)
    rows.push_back({kind, fmt::to_string(total.first), fmt::to_string(total.second)});
  print_table(rows, "lrr");
}

void clear_cache(const Options& options) {
  size_t deleted = 0;
  for (const gpu::DiskCache::Entry& entry : open_cache(options)) deleted += std::filesystem::remove(entry.path) ? 1 : 0;
  fmt::print("Deleted {} file(s).\n", deleted);
}

}  // namespace glowplug::cli
