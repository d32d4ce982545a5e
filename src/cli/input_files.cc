#include <algorithm>

#include "cli/feeds.h"
#include "cli/npy.h"
#include "cli/text.h"
#include "core/error.h"

namespace glowplug::cli {
namespace {

// The name is empty unless the file records one.
InputFile read_file(const std::filesystem::path& path) {
  const std::string extension = lower_case(path.extension().string());
  if (extension == ".npy") return {"", path, read_npy(path)};
  if (extension != ".pb") fail(ErrorKind::kInvalidArgument, "{}: expected an .npy or a .pb file", path.string());
  auto [name, tensor] = read_tensor_proto(path);
  return {std::move(name), path, std::move(tensor)};
}

// Both a name and a path may hold '=', so the model's own names decide where to cut.
InputFile read_assignment(const std::vector<PortInfo>& inputs, std::string_view assignment) {
  size_t equals = assignment.find('=');
  if (equals == std::string_view::npos) {
    fail(ErrorKind::kInvalidArgument, "--input expects NAME=FILE, got '{}'; the inputs are {}", assignment,
         list_names(inputs));
  }
  for (const PortInfo& input : inputs) {
    if (assignment.starts_with(input.name + "=")) equals = std::max(equals, input.name.size());
  }
  InputFile file = read_file(trim(assignment.substr(equals + 1)));
  file.name = trim(assignment.substr(0, equals));
  return file;
}

void bind_in_order(const std::vector<PortInfo>& inputs, std::vector<InputFile>& files) {
  const auto is_free = [&](const PortInfo& input) {
    return !std::ranges::contains(files, input.name, &InputFile::name);
  };
  for (InputFile& file : files) {
    if (!file.name.empty()) continue;
    const auto input = std::ranges::find_if(inputs, is_free);
    if (input == inputs.end()) {
      fail(ErrorKind::kInvalidArgument, "{}: no input is left for this file; the inputs are {}", file.path.string(),
           list_names(inputs));
    }
    file.name = input->name;
  }
}

}  // namespace

std::vector<InputFile> read_input_files(const std::vector<PortInfo>& inputs, const InputSources& sources) {
  std::vector<InputFile> files;
  files.reserve(sources.assignments.size() + sources.files.size());
  for (const std::string& assignment : sources.assignments) files.push_back(read_assignment(inputs, assignment));
  for (const std::filesystem::path& path : sources.files) {
    InputFile& file = files.emplace_back(read_file(path));
    const std::string stem = path.stem().string();
    if (file.name.empty() && std::ranges::contains(inputs, stem, &PortInfo::name)) file.name = stem;
  }
  bind_in_order(inputs, files);
  return files;
}

Feeds to_feeds(const std::vector<InputFile>& files) {
  Feeds feeds;
  for (const InputFile& file : files) {
    if (feeds.emplace(file.name, file.tensor).second) continue;
    fail(ErrorKind::kInvalidArgument, "input '{}' is given twice: in {} and in {}", file.name,
         std::ranges::find(files, file.name, &InputFile::name)->path.string(), file.path.string());
  }
  return feeds;
}

Feeds read_values(const std::filesystem::path& folder, std::string_view role, const std::vector<PortInfo>& ports) {
  Feeds values;
  for (size_t i = 0;; ++i) {
    const std::filesystem::path path = folder / fmt::format("{}_{}.pb", role, i);
    if (!std::filesystem::exists(path)) return values;
    if (i < ports.size() && !ports[i].type.starts_with("tensor(")) {
      values[ports[i].name] = read_datum_proto(path, ports[i]);
      continue;
    }
    auto [name, tensor] = read_tensor_proto(path);
    if (name.empty() && i >= ports.size()) fail(ErrorKind::kInvalidArgument, "the model has no {} {}", role, i);
    values[name.empty() ? ports[i].name : name] = std::move(tensor);
  }
}

std::string list_names(const std::vector<PortInfo>& ports) {
  std::string list;
  for (const PortInfo& port : ports) list += fmt::format("{}'{}'", list.empty() ? "" : ", ", port.name);
  return list.empty() ? "none" : list;
}

}  // namespace glowplug::cli
