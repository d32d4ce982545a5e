#include "onnx/weight_store.h"

#include <algorithm>
#include <charconv>

#include "core/error.h"
#include "core/mapped_pages.h"
#include "onnx/wire.h"

namespace glowplug::importer {
namespace {

namespace fs = std::filesystem;

size_t number_at(const WeightStore::Entries& entries, std::string_view key, size_t fallback) {
  const auto found = entries.find(key);
  if (found == entries.end()) return fallback;
  const std::string& text = found->second;
  size_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) {
    fail(ErrorKind::kInvalidModel, "the {} of its external data is '{}', expected a number of bytes", key, text);
  }
  return value;
}

std::shared_ptr<const void> owner_of(const std::shared_ptr<const FileBytes>& file) {
  return file->is_mapped() ? mapped_owner(file) : file;
}

bool is_inside(const fs::path& file, const fs::path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

}  // namespace

WeightStore::WeightStore(std::shared_ptr<const FileBytes> model_file, std::vector<std::string_view> skipped,
                         std::optional<fs::path> model_path, Sections packed)
    : model_file_(std::move(model_file)),
      skipped_(std::move(skipped)),
      model_path_(std::move(model_path)),
      packed_(std::move(packed)) {}

WeightStore::Bytes WeightStore::find(const Entries& entries, size_t size) {
  if (const size_t index = number_at(entries, kSkippedDataKey, skipped_.size()); index < skipped_.size()) {
    return {skipped_[index], owner_of(model_file_)};
  }
  const auto location = entries.find("location");
  if (location == entries.end()) fail(ErrorKind::kInvalidModel, "its external data has no location");
  const auto packed = packed_.find(location->second);
  auto& file = packed != packed_.end() ? model_file_ : external_[location->second];
  if (!file) file = std::make_shared<FileBytes>(resolve_external(model_path_, location->second));

  const size_t offset = number_at(entries, "offset", 0);
  const size_t length = number_at(entries, "length", size);
  const std::string_view all = packed != packed_.end() ? packed->second : file->view();
  if (offset > all.size() || length > all.size() - offset) {
    fail(ErrorKind::kInvalidModel, "it needs {} bytes at offset {} of '{}', which has only {}", length, offset,
         location->second, all.size());
  }
  return {all.substr(offset, length), owner_of(file)};
}

fs::path resolve_external(const std::optional<fs::path>& model_path, const std::string& location) {
  if (!model_path) {
    fail(ErrorKind::kInvalidArgument, "its data is in the file '{}', so the model must be loaded by its path",
         location);
  }
  std::error_code error;
  const auto resolved = [&](const fs::path& path) {
    fs::path real = fs::canonical(path, error);
    if (error) fail(ErrorKind::kInvalidModel, "cannot read the external data '{}': {}", path.string(), error.message());
    return real;
  };
  const fs::path relative = fs::path(location).lexically_normal();
  if (!relative.empty() && relative.is_relative() && *relative.begin() != "..") {
    const fs::path folder = resolved(fs::absolute(*model_path).parent_path());
    fs::path file = resolved(folder / relative);
    // In a Hugging Face cache, the model and its data are both links into one folder of blobs.
    const bool is_near = is_inside(file, folder) || is_inside(file, resolved(*model_path).parent_path());
    if (is_near && fs::is_regular_file(file)) return file;
  }
  fail(ErrorKind::kInvalidModel, "the external data '{}' is not a file inside the model's folder", location);
}

std::vector<std::shared_ptr<const FileBytes>> WeightStore::files() const {
  std::vector<std::shared_ptr<const FileBytes>> files;
  if (!skipped_.empty() || !packed_.empty()) files.push_back(model_file_);
  for (const auto& [location, file] : external_) files.push_back(file);
  return files;
}

}  // namespace glowplug::importer
