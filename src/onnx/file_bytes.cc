#include "onnx/file_bytes.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <system_error>

#include "core/error.h"

namespace glowplug::importer {
namespace {

constexpr off_t kLargestCopiedFile = 4 << 20;

[[noreturn]] void fail_to_read(const std::string& path) {
  fail(ErrorKind::kInvalidArgument, "cannot read '{}': {}", path, std::generic_category().message(errno));
}

std::string read_to_end(int descriptor, size_t expected, const std::string& path) {
  std::string bytes(expected + 1, '\0');
  size_t size = 0;
  while (const ssize_t count = read(descriptor, bytes.data() + size, bytes.size() - size)) {
    if (count < 0) fail_to_read(path);
    size += count;
    if (size == bytes.size()) bytes.resize(2 * size);
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace

FileBytes::Descriptor::~Descriptor() {
  if (number >= 0) close(number);
}

FileBytes::FileBytes(const std::filesystem::path& path) : path_(path.string()) {
  Descriptor file{open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  struct stat status{};
  if (file.number < 0 || fstat(file.number, &status) != 0) fail_to_read(path_);
  if (status.st_size <= kLargestCopiedFile) {
    copy_ = read_to_end(file.number, status.st_size, path_);
    view_ = copy_;
    return;
  }
  void* address = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.number, 0);
  if (address == MAP_FAILED) fail_to_read(path_);
  view_ = {static_cast<const char*>(address), static_cast<size_t>(status.st_size)};
  modified_ = {status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
  std::swap(mapped_.number, file.number);
}

FileBytes::~FileBytes() {
  if (mapped_.number >= 0) munmap(const_cast<char*>(view_.data()), view_.size());
}

void FileBytes::check_unchanged() const {
  if (mapped_.number < 0) return;
  struct stat status{};
  if (fstat(mapped_.number, &status) != 0) fail_to_read(path_);
  if (status.st_size != view_.size() || modified_ != std::pair{status.st_mtim.tv_sec, status.st_mtim.tv_nsec}) {
    fail(ErrorKind::kInvalidModel, "'{}' has been written to since it was loaded; load the model again", path_);
  }
}

}  // namespace glowplug::importer
