#include "core/mapped_pages.h"

#include <sys/mman.h>
#include <unistd.h>

namespace glowplug {
namespace {

// The type of the deleter is what marks the owner.
struct MappingHolder {
  std::shared_ptr<const void> mapping;
  void operator()(const void* /*address*/) { mapping.reset(); }
};

}  // namespace

std::shared_ptr<const void> mapped_owner(std::shared_ptr<const void> mapping) {
  const void* address = mapping.get();
  return {address, MappingHolder{std::move(mapping)}};
}

void release_mapped_pages(const Tensor& tensor) {
  if (std::get_deleter<MappingHolder>(tensor.owner()) == nullptr) return;
  const auto page = static_cast<size_t>(getpagesize());
  void* start = tensor.data();
  size_t bytes = tensor.bytes();
  if (std::align(page, page, start, bytes) != nullptr) madvise(start, bytes / page * page, MADV_DONTNEED);
}

}  // namespace glowplug
