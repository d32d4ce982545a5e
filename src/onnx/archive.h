#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

// The payload of a compiled model. Users keep these, so docs/compiled-models.md fixes the format.
namespace glowplug::importer {

using Sections = std::map<std::string, std::string_view, std::less<>>;

// The views point into `archive`.
Sections read_archive(std::string_view archive);

// An archive as pieces to write in order, so that large sections are not copied.
struct ArchivePiece {
  std::string heading;
  std::string_view contents;
};
std::vector<ArchivePiece> lay_out_archive(const Sections& sections);

// Those whose names start with `prefix`, without it.
Sections sections_under(const Sections& sections, std::string_view prefix);

}  // namespace glowplug::importer
