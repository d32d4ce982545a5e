#pragma once

#include <cstddef>
#include <memory>

namespace glowplug::cpu {

// Memory straight from the system, which gets it back at once. Large amounts use huge pages, which are several times
// quicker to touch first and to stream through.
class Pages {
 public:
  Pages() = default;
  explicit Pages(size_t bytes);

  std::byte* data() const { return data_; }
  size_t bytes() const { return bytes_; }

 private:
  std::shared_ptr<void> mapping_;
  std::byte* data_ = nullptr;
  size_t bytes_ = 0;
};

}  // namespace glowplug::cpu
