#include "gpu/disk_cache.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <random>
#include <sstream>

#include "core/hash.h"
#include "core/log.h"

namespace glowplug::gpu {
namespace {

namespace fs = std::filesystem;

// A file is named DIGEST.glowplug-KIND.
constexpr size_t kDigestLength = 32;
constexpr std::string_view kExtension = ".glowplug-";
constexpr std::string_view kUnfinished = "unfinished";

std::string heading_of(std::string_view key) { return fmt::format("\nglowplug cache 1\n{}\n{}\n", key.size(), key); }

std::optional<std::string> kind_of(const fs::path& path) {
  const std::string stem = path.stem();
  if (stem.size() != kDigestLength || stem.find_first_not_of("0123456789abcdef") != std::string::npos) return {};
  for (const std::string_view kind : {DiskCache::kKernel, DiskCache::kTuning, kUnfinished}) {
    if (path.extension() == fmt::format("{}{}", kExtension, kind)) return std::string(kind);
  }
  return {};
}

fs::path path_in(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : "";
}

fs::path users_own_folder() {
  if (const fs::path caches = path_in("XDG_CACHE_HOME"); caches.is_absolute()) return caches / "glowplug";
  const fs::path home = path_in("HOME");
  return home.is_absolute() ? home / ".cache" / "glowplug" : "";
}

// An entry is code that will run, so one that a stranger has left in a shared folder does not count.
bool is_trusted(const fs::path& path) {
  struct stat file = {};
  struct stat folder = {};
  if (stat(path.c_str(), &file) != 0 || stat(path.parent_path().c_str(), &folder) != 0) return false;
  return S_ISREG(file.st_mode) && (file.st_uid == geteuid() || file.st_uid == 0 || file.st_uid == folder.st_uid);
}

}  // namespace

std::string digest(std::string_view text) {
  return fmt::format("{:016x}{:016x}", hash_bytes(text.data(), text.size(), 1),
                     hash_bytes(text.data(), text.size(), 2));
}

std::string seal(std::string_view key, std::string_view result) {
  const std::string rest = heading_of(key).append(result);
  return digest(rest) + rest;
}

std::optional<std::string> unseal(std::string_view key, std::string_view entry) {
  const std::string_view rest = entry.substr(std::min(kDigestLength, entry.size()));
  const std::string heading = heading_of(key);
  if (!rest.starts_with(heading) || !entry.starts_with(digest(rest))) return {};
  return std::string(rest.substr(heading.size()));
}

DiskCache::DiskCache(const Settings& settings) : max_bytes_(settings.max_bytes) {
  if (!settings.enabled) return;
  const fs::path named = settings.folder.empty() ? path_in("GLOWPLUG_CACHE_DIR") : settings.folder;
  is_users_own_ = named.empty();
  std::error_code no_current_folder;
  folder_ = is_users_own_ ? users_own_folder() : fs::absolute(named, no_current_folder);
}

fs::path DiskCache::path_of(std::string_view kind, std::string_view key) const {
  return folder_ / fmt::format("{}{}{}", digest(key), kExtension, kind);
}

std::optional<std::string> DiskCache::find(std::string_view kind, std::string_view key) const {
  const fs::path path = path_of(kind, key);
  if (folder_.empty() || !is_trusted(path)) return {};
  std::ostringstream file;
  file << std::ifstream(path, std::ios::binary).rdbuf();
  std::error_code read_only;
  fs::last_write_time(path, fs::file_time_type::clock::now(), read_only);
  return unseal(key, file.view());
}

// A folder that the user has named follows the umask, so that it can be handed to another user.
void DiskCache::make_folder() const {
  if (fs::create_directories(folder_) && is_users_own_) fs::permissions(folder_, fs::perms::owner_all);
}

void DiskCache::store(std::string_view kind, std::string_view key, std::string_view result) const {
  if (folder_.empty()) return;
  std::random_device random;
  const fs::path draft = path_of(kUnfinished, fmt::format("{} {} {}", random(), random(), key));
  try {
    make_folder();
    std::ofstream file(draft, std::ios::binary);
    file << seal(key, result);
    file.close();
    if (!file) throw std::system_error(errno, std::generic_category());
    fs::rename(draft, path_of(kind, key));
  } catch (const std::system_error& error) {
    std::error_code never_made;
    fs::remove(draft, never_made);
    std::call_once(warned_, [&] {
      log(LogLevel::kWarning, fmt::format("cannot write to the cache in {} ({}), so the next start will compile again",
                                          folder_.string(), error.code().message()));
    });
  }
}

std::vector<DiskCache::Entry> DiskCache::entries() const {
  std::vector<Entry> found;
  std::error_code unreadable;
  for (fs::directory_iterator file(folder_, unreadable); file != fs::directory_iterator(); file.increment(unreadable)) {
    const std::optional<std::string> kind = kind_of(file->path());
    std::error_code gone;
    const uint64_t bytes = kind ? file->file_size(gone) : 0;
    if (kind && !gone) found.push_back({file->path(), *kind, bytes, file->last_write_time(gone)});
  }
  std::ranges::sort(found, std::greater(), &Entry::last_used);
  return found;
}

void DiskCache::shrink() const {
  uint64_t bytes = 0;
  for (const Entry& entry : entries()) {
    bytes += entry.bytes;
    std::error_code read_only;
    if (bytes > max_bytes_) fs::remove(entry.path, read_only);
  }
}

}  // namespace glowplug::gpu
