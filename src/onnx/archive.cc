#include "onnx/archive.h"

#include <cstdint>

#include "core/error.h"

namespace glowplug::importer {
namespace {

constexpr std::string_view kArchiveMagic = "GLOWPLUG";
constexpr uint64_t kArchiveVersion = 1;
constexpr size_t kSectionAlignment = 64;

size_t padding_after(size_t position) { return -position % kSectionAlignment; }

std::string as_word(uint64_t number) { return {reinterpret_cast<const char*>(&number), sizeof number}; }

class ArchiveReader {
 public:
  explicit ArchiveReader(std::string_view archive) : archive_(archive) {}

  std::string_view take(uint64_t count) {
    if (count > archive_.size() - position_) fail(ErrorKind::kInvalidModel, "its compiled data is truncated");
    position_ += count;
    return archive_.substr(position_ - count, count);
  }

  uint64_t word() {
    uint64_t number = 0;
    take(sizeof number).copy(reinterpret_cast<char*>(&number), sizeof number);
    return number;
  }

  void align() { take(padding_after(position_)); }

 private:
  std::string_view archive_;
  size_t position_ = 0;
};

}  // namespace

Sections read_archive(std::string_view archive) {
  ArchiveReader reader(archive);
  if (reader.take(kArchiveMagic.size()) != kArchiveMagic) {
    fail(ErrorKind::kInvalidModel, "its compiled data is damaged, or not Glowplug's");
  }
  if (const uint64_t version = reader.word(); version != kArchiveVersion) {
    fail(ErrorKind::kUnsupported, "its compiled data has format {}, but this release reads up to {}: update Glowplug",
         version, kArchiveVersion);
  }
  Sections sections;
  for (uint64_t left = reader.word(); left > 0; --left) {
    const std::string name(reader.take(reader.word()));
    const uint64_t size = reader.word();
    reader.align();
    sections[name] = reader.take(size);
  }
  return sections;
}

std::vector<ArchivePiece> lay_out_archive(const Sections& sections) {
  std::vector<ArchivePiece> pieces = {
      {std::string(kArchiveMagic) + as_word(kArchiveVersion) + as_word(sections.size())}};
  size_t position = pieces[0].heading.size();
  for (const auto& [name, contents] : sections) {
    std::string heading = as_word(name.size()) + name + as_word(contents.size());
    heading.append(padding_after(position + heading.size()), '\0');
    position += heading.size() + contents.size();
    pieces.push_back({std::move(heading), contents});
  }
  return pieces;
}

Sections sections_under(const Sections& sections, std::string_view prefix) {
  Sections found;
  for (const auto& [name, contents] : sections) {
    if (name.starts_with(prefix)) found.emplace(name.substr(prefix.size()), contents);
  }
  return found;
}

}  // namespace glowplug::importer
