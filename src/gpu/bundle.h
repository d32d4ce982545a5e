#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "gpu/disk_cache.h"

namespace glowplug::gpu {

// The cache that travels inside a compiled model. Its keys leave out NVRTC's version and the card's name. Thread-safe.
class Bundle {
 public:
  using Entries = std::map<std::string, std::string>;

  // An empty one, which takes all that engines are built from.
  Bundle() = default;
  explicit Bundle(Entries entries) : is_recording_(false), entries_(std::move(entries)) {}

  bool is_recording() const { return is_recording_; }
  const Entries& entries() const { return entries_; }

  std::optional<std::string> find(std::string_view key) const {
    if (is_recording_) return {};
    const auto found = entries_.find(digest(key));
    return found == entries_.end() ? std::nullopt : unseal(key, found->second);
  }

  void record(std::string_view key, std::string_view result) {
    if (!is_recording_) return;
    const std::lock_guard lock(mutex_);
    entries_[digest(key)] = seal(key, result);
  }

 private:
  bool is_recording_ = true;
  std::mutex mutex_;
  Entries entries_;
};

}  // namespace glowplug::gpu
