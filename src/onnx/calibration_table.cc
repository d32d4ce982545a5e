#include "onnx/calibration_table.h"

#include <bit>
#include <charconv>
#include <cmath>

#include "onnx/file_bytes.h"
#include "onnx/model.h"

namespace glowplug::importer {
namespace {

constexpr std::string_view kTableHeader = "Glowplug calibration 1, weights ";
constexpr int kHexadecimal = 16;

std::string_view without_blanks(std::string_view text) {
  constexpr std::string_view kBlank = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlank), text.size()));
  return text.substr(0, text.find_last_not_of(kBlank) + 1);
}

template <class T, class... Base>
T table_number(std::string_view text, Base... base) {
  T number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number, base...);
  require(error == std::errc() && end == text.end(), "expected a {} number, got {:?}",
          sizeof...(base) > 0 ? "hexadecimal" : "decimal", text.substr(0, 40));
  return number;
}

// TrtTable { dict: [KeyValue { key: string, value: string }] }, with every read checked.
class FlatTable {
 public:
  explicit FlatTable(std::string_view bytes) : bytes_(bytes) {}

  std::map<std::string, float> ranges() const {
    std::map<std::string, float> ranges;
    const int64_t list = field(follow(0), 0);
    for (int64_t i = 1; i <= at<uint32_t>(list); ++i) {
      const int64_t entry = follow(list + 4 * i);
      // ONNX Runtime writes the largest value, which may be negative.
      ranges[std::string(text(field(entry, 0)))] = std::abs(table_number<double>(text(field(entry, 1))));
    }
    return ranges;
  }

 private:
  static void expect(bool condition) {
    require(condition,
            "damaged, or not a calibration table: expected a file from `glowplug calibrate`, TensorRT's cache "
            "(\"TRT-...\") or ONNX Runtime's calibration.flatbuffers, not its .cache or .json");
  }
  std::string_view part(int64_t position, int64_t size) const {
    expect(position >= 0 && position + size <= std::ssize(bytes_));
    return bytes_.substr(position, size);
  }
  template <class T>
  T at(int64_t position) const {
    T value{};
    part(position, sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }
  int64_t follow(int64_t position) const { return position + at<uint32_t>(position); }
  std::string_view text(int64_t position) const { return part(position + 4, at<uint32_t>(position)); }
  // A table starts with the distance back to its layout: two sizes, and then each field's offset.
  int64_t field(int64_t table, int index) const {
    const int64_t layout = table - at<int32_t>(table);
    const int64_t slot = 4 + 2 * index;
    expect(slot < at<uint16_t>(layout) && at<uint16_t>(layout + slot) != 0);
    return follow(table + at<uint16_t>(layout + slot));
  }

  std::string_view bytes_;
};

// A header, and then "name: number". TensorRT's number is the bits of a scale, and Glowplug's is the range.
void read_table_line(std::string_view line, bool is_header, CalibrationTable& table) {
  if (is_header) {
    if (line.starts_with("TRT-")) return;
    require(line.starts_with(kTableHeader), "this version of the table is unknown: run `glowplug calibrate` again");
    table.fingerprint = table_number<uint64_t>(line.substr(kTableHeader.size()), kHexadecimal);
    return;
  }
  const size_t colon = line.rfind(':');
  require(colon != std::string_view::npos, "expected 'name: number'");
  const std::string_view number = without_blanks(line.substr(colon + 1));
  const float range = table.fingerprint ? table_number<float>(number)
                                        : std::bit_cast<float>(table_number<uint32_t>(number, kHexadecimal)) *
                                              CalibrationTable::kLevels;
  require(!(range < 0), "the range {} is negative", range);
  const std::string name(without_blanks(line.substr(0, colon)));
  const float first = table.ranges.try_emplace(name, range).first->second;
  require(first == range || std::isnan(range), "'{}' already has another range", name);
}

void read_table_text(std::string_view text, CalibrationTable& table) {
  bool is_header = true;
  for (int number = 1; !text.empty(); ++number) {
    const size_t length = std::min(text.find_first_of("\r\n"), text.size());
    try {
      if (const auto line = without_blanks(text.substr(0, length)); !line.empty()) {
        read_table_line(line, std::exchange(is_header, false), table);
      }
    } catch (const Error& error) {
      throw error.within(fmt::format("line {}", number));
    }
    text.remove_prefix(std::min(length + (text.substr(length).starts_with("\r\n") ? 2 : 1), text.size()));
  }
}

}  // namespace

CalibrationTable CalibrationTable::read(const std::filesystem::path& path) {
  constexpr std::string_view kMark = "\xEF\xBB\xBF";
  const FileBytes file(path);
  CalibrationTable table{.source = path.string()};
  try {
    const std::string_view text = file.view().substr(file.view().starts_with(kMark) ? kMark.size() : 0);
    if (without_blanks(text).starts_with("TRT-") || without_blanks(text).starts_with("Glowplug")) {
      read_table_text(text, table);
    } else {
      table.ranges = FlatTable(file.view()).ranges();
    }
  } catch (const Error& error) {
    throw error.within(table.source);
  }
  return table;
}

std::string CalibrationTable::text() const {
  std::string lines = fmt::format("{}{:016x}\n", kTableHeader, fingerprint.value());
  for (const auto& [name, range] : ranges) {
    require(name == without_blanks(name) && name.find_first_of("\r\n") == std::string::npos,
            "a table cannot hold the name {:?}", name);
    lines += fmt::format("{}: {}\n", name, range);
  }
  return lines;
}

}  // namespace glowplug::importer
