#include "cpu/pages.h"

#include <sys/mman.h>

#include "core/error.h"

namespace glowplug::cpu {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

}  // namespace

Pages::Pages(size_t bytes) : bytes_(bytes) {
  if (bytes == 0) return;
  const bool huge = bytes >= kHugePage;
  size_t length = huge ? bytes + kHugePage : bytes;
  void* start = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) fail(ErrorKind::kDevice, "out of memory: could not allocate {} bytes", bytes);
  mapping_ = std::shared_ptr<void>(start, [length](void* mapped) { munmap(mapped, length); });
  if (huge) {
    std::align(kHugePage, bytes, start, length);
    madvise(start, bytes, MADV_HUGEPAGE);  // only advice: small pages work too
  }
  data_ = static_cast<std::byte*>(start);
}

}  // namespace glowplug::cpu
