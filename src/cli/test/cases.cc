#include <algorithm>
#include <charconv>
#include <fstream>
#include <sstream>

#include "cli/test/test.h"
#include "cli/text.h"
#include "core/error.h"

namespace glowplug::cli {
namespace {

namespace fs = std::filesystem;

bool is_hidden(const fs::path& path) { return path.filename().string().starts_with('.'); }

std::string without_prefix(std::string_view name) {
  return std::string(name.substr(name.starts_with("test_") ? 5 : 0));
}

std::string read_text(const fs::path& path) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  const std::ifstream file(path);
  if (!file || fs::is_directory(path)) fail(ErrorKind::kInvalidArgument, "{}: cannot read the file", path.string());
  const std::string text = (std::ostringstream() << file.rdbuf()).str();
  return text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
}

void add_cases(const fs::path& root, std::vector<Case>& cases) {
  if (!fs::is_directory(root)) fail(ErrorKind::kInvalidArgument, "{}: expected a folder", root.string());
  for (fs::recursive_directory_iterator entry(root, fs::directory_options::follow_directory_symlink);
       entry != end(entry); ++entry) {
    if (is_hidden(entry->path())) {
      entry.disable_recursion_pending();
    } else if (entry->path().extension() == ".onnx" && !entry->is_directory()) {
      const fs::path model = fs::absolute(entry->path()).lexically_normal();
      cases.push_back({without_prefix(model.parent_path().filename().string()), model});
    }
  }
}

// Both config.txt and data.json hold pairs of a key and a value.
void apply_file(const fs::path& path, Tolerance& tolerance) {
  if (!fs::exists(path)) return;
  const std::string text = read_text(path);
  std::vector<std::string_view> words = split(text, "{}\":,\n");
  std::erase(words, "");
  for (size_t i = 0; i + 1 < words.size(); ++i) {
    const std::string_view key = words[i];
    const std::string_view value = words[i + 1];
    if (key == "post_processing") tolerance.clamps = lower_case(value) == "true";
    const bool is_relative = key == "relative_per_sample_tolerance" || key == "rtol";
    if (!is_relative && key != "per_sample_tolerance" && key != "atol") continue;
    if (std::from_chars(value.begin(), value.end(), is_relative ? tolerance.relative : tolerance.absolute).ptr !=
        value.end()) {
      fail(ErrorKind::kInvalidArgument, "{}: {} is '{}', expected a number", path.string(), key, value);
    }
  }
}

}  // namespace

std::vector<Case> find_cases(const TestSettings& settings) {
  std::vector<Case> cases;
  for (const fs::path& root : settings.roots) add_cases(root, cases);
  std::ranges::sort(cases, {}, &Case::model);
  cases.erase(std::ranges::unique(cases, {}, &Case::model).begin(), cases.end());
  if (cases.empty()) fail(ErrorKind::kInvalidArgument, "the folders hold no .onnx file");
  for (const std::string& name : settings.names) {
    if (!std::ranges::contains(cases, without_prefix(name), &Case::name)) {
      fail(ErrorKind::kInvalidArgument, "there is no case named '{}'", name);
    }
  }
  std::erase_if(cases, [&](const Case& each) {
    return !settings.names.empty() && !std::ranges::contains(settings.names, each.name, without_prefix);
  });
  return cases;
}

std::vector<fs::path> find_data_sets(const Case& test_case) {
  std::vector<fs::path> folders;
  for (const fs::directory_entry& entry : fs::directory_iterator(test_case.model.parent_path())) {
    if (entry.is_directory() && !is_hidden(entry.path())) folders.push_back(entry.path());
  }
  std::ranges::sort(folders);
  return folders;
}

std::vector<std::string> read_case_names(const fs::path& path) {
  const std::string text = read_text(path);
  std::vector<std::string> names;
  for (const std::string_view line : split(text, "\n"))
    names.push_back(without_prefix(trim(line.substr(0, line.find('#')))));
  return names;
}

Tolerance tolerance_of(const Case& test_case, const TestSettings& settings) {
  // The defaults are onnx_test_runner's, down to the 1e-5 for the one that is not given.
  Tolerance tolerance{settings.is_cuda ? 0.017 : 1e-3, 1e-3};
  if (settings.rtol || settings.atol) tolerance = {settings.rtol.value_or(1e-5), settings.atol.value_or(1e-5)};
  for (const char* name : {"data.json", "config.txt"}) apply_file(test_case.model.parent_path() / name, tolerance);
  return tolerance;
}

}  // namespace glowplug::cli
