#include "session/options.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <numeric>

#include "core/error.h"

namespace glowplug {
namespace {

// option_table() has the row's key and values, so Options::set words the error.
struct BadValue {};

std::string_view trimmed(std::string_view text) {
  const auto is_space = [](unsigned char c) { return std::isspace(c) != 0; };
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

std::string lowercase(std::string_view text) {
  std::string result(text);
  std::ranges::transform(result, result.begin(), [](unsigned char c) { return std::tolower(c); });
  return result;
}

template <class T>
T one_of(std::string_view text, std::initializer_list<std::pair<std::string_view, T>> choices) {
  const std::string word = lowercase(text);
  for (const auto& [name, value] : choices) {
    if (name == word) return value;
  }
  throw BadValue{};
}

bool to_bool(std::string_view text) {
  return one_of<bool>(text, {{"true", true}, {"false", false}, {"1", true}, {"0", false}});
}

int to_count(std::string_view text) {
  int value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || value < 0) throw BadValue{};
  return value;
}

std::vector<std::string> to_list(std::string_view text) {
  std::vector<std::string> items;
  while (!text.empty()) {
    const size_t length = std::min(text.find(','), text.size());
    if (const auto item = trimmed(text.substr(0, length)); !item.empty()) items.emplace_back(item);
    text.remove_prefix(std::min(length + 1, text.size()));
  }
  return items;
}

constexpr auto kOptions = std::to_array<OptionSpec>({
    {"device", "auto|gpu|cpu", "auto", "Where to run. auto takes the GPU if one works, and otherwise the CPU.",
     [](Options& o, std::string_view v) {
       o.device = one_of<Device>(v, {{"auto", Device::kAuto}, {"gpu", Device::kGpu}, {"cpu", Device::kCpu}});
     }},
    {"precision", "fp32|fp16", "fp32",
     "fp16 stores activations and weights in half precision on the GPU, and accumulates in fp32. A part of the model "
     "that overflows goes back to fp32.",
     [](Options& o, std::string_view v) {
       o.precision = one_of<Precision>(v, {{"fp32", Precision::kFp32}, {"fp16", Precision::kFp16}});
     }},
    {"device_id", "0, 1, 2, ...", "0", "Which GPU to use.",
     [](Options& o, std::string_view v) { o.device_id = to_count(v); }},
    {"threads", "0, 1, 2, ...", "0", "Threads of the CPU provider. 0 means one for each core.",
     [](Options& o, std::string_view v) { o.threads = to_count(v); }},
    {"op_types_to_exclude", "operator names, separated by commas", "", "Operators to run on the CPU, not on the GPU.",
     [](Options& o, std::string_view v) { o.op_types_to_exclude = to_list(v); }},
    {"optimize", "true|false", "true", "false turns off simplification and fusion, to track down a wrong result.",
     [](Options& o, std::string_view v) { o.optimize = to_bool(v); }},
    {"gpu_arch", "an architecture such as sm_86", "", "Build kernels within the limits of another GPU than the card's.",
     [](Options& o, std::string_view v) { o.gpu_arch = lowercase(v); }},
    {"gpu_build_only", "true|false", "false",
     "With gpu_arch, build engines without a card. The model can be explained, but not run.",
     [](Options& o, std::string_view v) { o.gpu_build_only = to_bool(v); }},
    {"gpu_tune", "true|false", "false", "Time the candidate kernels on the card, in place of trusting the cost model.",
     [](Options& o, std::string_view v) { o.gpu_tune = to_bool(v); }},
    {"gpu_serial", "true|false", "false", "Run kernels one at a time and reuse no buffer, to track down a race.",
     [](Options& o, std::string_view v) { o.gpu_serial = to_bool(v); }},
});

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j] ? 0 : 1);
      diagonal = row[j + 1];
      row[j + 1] = std::min({replaced, row[j] + 1, diagonal + 1});
    }
  }
  return row.back();
}

}  // namespace

std::span<const OptionSpec> option_table() { return kOptions; }

void Options::set(std::string_view key, std::string_view value) {
  key = trimmed(key);
  const OptionSpec& nearest =
      *std::ranges::min_element(kOptions, {}, [&](const OptionSpec& spec) { return edit_distance(key, spec.key); });
  if (nearest.key != key)
    fail(ErrorKind::kInvalidArgument, "unknown option '{}'; the nearest is '{}'", key, nearest.key);
  try {
    nearest.apply(*this, trimmed(value));
  } catch (const BadValue&) {
    fail(ErrorKind::kInvalidArgument, "option '{}' is '{}', expected {}", key, value, nearest.values);
  }
}

}  // namespace glowplug
