#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace glowplug::nvrtc {

// All that one compile depends on.
struct Request {
  std::string source;
  std::vector<std::string> flags;
  std::vector<std::string> header_names;
  std::vector<std::string> header_texts;
  bool wants_ptx = false;  // in place of machine code
};

// NVRTC, loaded into this process for good.
class Library {
 public:
  // A bare file name is looked for where the system's loader looks.
  static std::optional<Library> load(const std::filesystem::path& file);

  const std::filesystem::path& file() const { return file_; }
  const std::string& version() const { return version_; }  // "13.0"
  // Thread-safe. Throws a kDevice Error with the compiler's log.
  std::string compile(const Request& request) const;

 private:
  struct Functions;
  std::shared_ptr<const Functions> functions_;
  std::filesystem::path file_;
  std::string version_;
};

}  // namespace glowplug::nvrtc
