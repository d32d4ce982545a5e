#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace glowplug::importer {

// The contents of a file: mapped if it is large, and otherwise read, so that it may be overwritten while in use.
class FileBytes {
 public:
  explicit FileBytes(const std::filesystem::path& path);
  explicit FileBytes(std::string bytes) : copy_(std::move(bytes)), view_(copy_) {}
  FileBytes(const FileBytes&) = delete;
  FileBytes& operator=(const FileBytes&) = delete;
  ~FileBytes();

  std::string_view view() const { return view_; }
  bool is_mapped() const { return mapped_.number >= 0; }
  // Throws if a mapped file has been written to, which changes the mapping too.
  void check_unchanged() const;

 private:
  struct Descriptor {
    int number = -1;
    ~Descriptor();
  };

  std::string path_;
  Descriptor mapped_;
  std::pair<int64_t, int64_t> modified_;  // seconds and nanoseconds
  std::string copy_;
  std::string_view view_;
};

}  // namespace glowplug::importer
