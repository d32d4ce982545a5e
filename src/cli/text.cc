#include "cli/text.h"

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <fstream>

#include "core/error.h"

namespace glowplug::cli {

std::string_view trim(std::string_view text) {
  constexpr std::string_view kBlank = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlank), text.size()));
  return text.substr(0, text.find_last_not_of(kBlank) + 1);
}

std::string lower_case(std::string_view text) {
  std::string lowered(text);
  for (char& letter : lowered) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lowered;
}

std::string one_line(std::string_view text) {
  std::string line(trim(text));
  std::ranges::replace_if(line, [](unsigned char letter) { return std::iscntrl(letter) != 0; }, ' ');
  return line;
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  while (true) {
    const size_t end = text.find_first_of(separators);
    pieces.push_back(trim(text.substr(0, end)));
    if (end == std::string_view::npos) return pieces;
    text.remove_prefix(end + 1);
  }
}

std::optional<Extents> parse_extents(std::string_view text, std::string_view separators) {
  constexpr double kMostElements = 0x1p48;
  Extents extents;
  if (trim(text).empty()) return extents;
  double elements = 1;
  for (const std::string_view piece : split(text, separators)) {
    int64_t size = 0;
    const auto [end, error] = std::from_chars(piece.begin(), piece.end(), size);
    elements *= static_cast<double>(std::max<int64_t>(size, 1));
    if (error != std::errc() || end != piece.end() || size < 0 || elements > kMostElements) return std::nullopt;
    extents.push_back(size);
  }
  return extents;
}

std::string element_text(const Tensor& tensor, int64_t index) {
  if (tensor.dtype() == DType::kString) return fmt::format("{:?}", tensor.as<std::string>()[index]);
  if (tensor.dtype() == DType::kUint64) return fmt::to_string(tensor.as<uint64_t>()[index]);
  if (is_float(tensor.dtype())) return fmt::format("{:.6g}", tensor.float_at(index));
  return fmt::to_string(tensor.integer_at(index));
}

std::string describe(const Tensor& tensor) {
  return fmt::format("{}{}", name_of(tensor.dtype()), to_string(tensor.extents()));
}

std::string describe(const ir::Origins& origins) {
  constexpr size_t kShown = 2;
  std::string text;
  for (size_t i = 0; i < std::min(origins.size(), kShown); ++i) text += (i > 0 ? ", " : "") + origins[i]->name;
  if (origins.size() > kShown) text += fmt::format(" and {} more", origins.size() - kShown);
  return text;
}

void print_table(const std::vector<Row>& rows, std::string_view alignments) {
  std::vector<size_t> widths(alignments.size());
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const Row& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - row[i].size(), ' ');
      line += alignments[i] == 'r' ? padding + one_line(row[i]) : one_line(row[i]) + padding;
      line += "  ";
    }
    fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

std::vector<Row> call_rows(const Session& session, const Feeds& feeds) {
  std::vector<Row> rows{{"device", session.device_name()}};
  for (const auto& [name, datum] : feeds) {
    if (const auto* tensor = std::get_if<Tensor>(&datum)) rows.push_back({"input", name + ": " + describe(*tensor)});
  }
  return rows;
}

void show_progress(size_t done, size_t total) {
  constexpr size_t kParts = 10;
  if (isatty(STDERR_FILENO) != 0) {
    fmt::print(stderr, "{}\x1b[K\r", done < total ? fmt::format("{} of {}", done, total) : "");
  } else if (done < total && done * kParts / total != (done - 1) * kParts / total) {
    fmt::print(stderr, "{} of {}\n", done, total);
  }
}

void write_file(const std::filesystem::path& path, std::initializer_list<std::string_view> parts) {
  std::ofstream file(path, std::ios::binary);
  for (const std::string_view part : parts) file << part;
  file.close();
  if (!file) fail(ErrorKind::kInvalidArgument, "{}: cannot write: {}", path.string(), std::strerror(errno));
}

}  // namespace glowplug::cli
