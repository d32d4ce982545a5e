#pragma once

#include <filesystem>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "session/session.h"

namespace glowplug::cli {

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);
// Control characters, which a model's names may hold, become spaces.
std::string one_line(std::string_view text);
// The trimmed pieces between any of the `separators`, empty ones included.
std::vector<std::string_view> split(std::string_view text, std::string_view separators);
// Sizes between any of the `separators`; none if a piece is no size, or if their product is beyond any memory.
std::optional<Extents> parse_extents(std::string_view text, std::string_view separators);

std::string element_text(const Tensor& tensor, int64_t index);
std::string describe(const Tensor& tensor);        // "float[1,384]"
std::string describe(const ir::Origins& origins);  // the first few nodes' names

using Row = std::vector<std::string>;
// Columns whose letter in `alignments` is 'r' are set to the right.
void print_table(const std::vector<Row>& rows, std::string_view alignments);
// The rows that open every report: the device, and the inputs' types.
std::vector<Row> call_rows(const Session& session, const Feeds& feeds);

// On a terminal it is one line that is rewritten, and elsewhere a line for each tenth.
void show_progress(size_t done, size_t total);

void write_file(const std::filesystem::path& path, std::initializer_list<std::string_view> parts);

}  // namespace glowplug::cli
