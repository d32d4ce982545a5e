#include <algorithm>
#include <locale>
#include <regex>
#include <unordered_set>

#include "ir/builder.h"
#include "ir/interpreter.h"
#include "onnx/host_call.h"
#include "onnx/ops/families.h"

namespace glowplug::importer {
namespace {

using Strings = std::vector<std::string>;

const Tensor& string_input(const HostCall& call, size_t index) {
  const Tensor& tensor = call.tensor(index);
  require(tensor.dtype() == DType::kString, "input {} has type {}, expected string", index, name_of(tensor.dtype()));
  return tensor;
}

void concat_strings(HostCall& call) {
  Assumptions none;
  ir::Builder builder(none);
  const Shape shape = builder.common_shape(to_shape(call.tensor(0).extents()), to_shape(call.tensor(1).extents()));
  const auto spread = [&](size_t index) {
    return ir::evaluate_constant(builder.broadcast(builder.constant(string_input(call, index)), shape));
  };
  const Tensor left = spread(0);
  const Tensor right = spread(1);
  const Tensor result(DType::kString, left.extents());
  std::ranges::transform(left.as<std::string>(), right.as<std::string>(), result.as<std::string>().begin(),
                         std::plus());
  call.outputs = {{result}};
}

// As Python's str.split: with no delimiter, runs of white space separate, and count for nothing at the ends.
Strings split(std::string_view text, std::string_view delimiter, int64_t most_cuts) {
  constexpr std::string_view kSpaces = " \t\n\v\f\r";
  Strings parts;
  for (;;) {
    if (delimiter.empty()) text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
    if (delimiter.empty() && text.empty()) return parts;
    const size_t cut = std::ssize(parts) == most_cuts ? std::string_view::npos
                       : delimiter.empty()            ? text.find_first_of(kSpaces)
                                                      : text.find(delimiter);
    parts.emplace_back(text.substr(0, cut));
    if (cut == std::string_view::npos) return parts;
    text.remove_prefix(cut + delimiter.size());
  }
}

void split_all(HostCall& call) {
  const Tensor& x = string_input(call, 0);
  const Tensor counts(DType::kInt64, x.extents());
  std::vector<Strings> rows;
  int64_t width = 0;
  for (const std::string& text : x.as<std::string>()) {
    Strings parts = split(text, call.node.get("delimiter", std::string()), call.node.get<int64_t>("maxsplit", -1));
    counts.set_integer(std::ssize(rows), std::ssize(parts));
    width = std::max(width, std::ssize(parts));
    rows.push_back(std::move(parts));
  }
  Extents extents = x.extents();
  extents.push_back(width);
  const Tensor result(DType::kString, std::move(extents));
  for (int64_t row = 0; row < std::ssize(rows); ++row)
    std::ranges::move(rows[row], result.as<std::string>().begin() + row * width);
  call.outputs = {{result}, {counts}};
}

const std::locale& unicode() {
  static const std::locale locale("C.UTF-8");
  return locale;
}

const auto& utf8() { return std::use_facet<std::codecvt<wchar_t, char, std::mbstate_t>>(unicode()); }

std::wstring decode(const std::string& text) {
  std::mbstate_t state{};
  std::wstring letters(text.size(), 0);
  const char* read = nullptr;
  wchar_t* written = nullptr;
  utf8().in(state, text.data(), text.data() + text.size(), read, letters.data(), letters.data() + letters.size(),
            written);
  require(read == text.data() + text.size(), "{:?} is not UTF-8", text);
  return {letters.data(), written};
}

std::string encode(const std::wstring& letters) {
  std::mbstate_t state{};
  std::string text(letters.size() * utf8().max_length(), 0);
  const wchar_t* read = nullptr;
  char* written = nullptr;
  utf8().out(state, letters.data(), letters.data() + letters.size(), read, text.data(), text.data() + text.size(),
             written);
  return {text.data(), written};
}

// By Unicode's simple mappings, which no language changes.
std::string with_case(const std::string& text, bool upper) {
  std::wstring letters = decode(text);
  for (wchar_t& letter : letters) letter = upper ? std::toupper(letter, unicode()) : std::tolower(letter, unicode());
  return encode(letters);
}

void normalize_strings(HostCall& call) {
  const Tensor& x = string_input(call, 0);
  require(x.rank() == 1 || (x.rank() == 2 && x.extents()[0] == 1), "the input has shape {}, expected [C] or [1,C]",
          to_string(x.extents()));
  const auto comparable = [&](const std::string& word) {
    return call.node.flag("is_case_sensitive") ? word : with_case(word, false);
  };
  std::unordered_set<std::string> stop_words;
  for (const std::string& word : call.node.get("stopwords", Strings{})) stop_words.insert(comparable(word));
  const std::string_view action = call.node.choice("case_change_action", {"NONE", "LOWER", "UPPER"});
  Strings kept;
  for (const std::string& word : x.as<std::string>()) {
    if (!stop_words.empty() && stop_words.contains(comparable(word))) continue;
    kept.push_back(action == "NONE" ? word : with_case(word, action == "UPPER"));
  }
  Extents extents = x.extents();
  extents.back() = std::max<int64_t>(std::ssize(kept), 1);
  const Tensor result(DType::kString, std::move(extents));
  std::ranges::move(kept, result.as<std::string>().begin());
  call.outputs = {{result}};
}

// Takes the part of RE2's syntax that means the same in ECMAScript's. The polynomial matcher needs no deep stack.
std::wregex compile_pattern(const std::string& pattern) {
  for (size_t i = pattern.find('\\'); i < pattern.size(); i = pattern.find('\\', i + 2)) {
    if (std::string_view("ACEPQapz").contains(pattern[i + 1])) {
      fail(ErrorKind::kUnsupported, "{} in a pattern is not supported", pattern.substr(i, 2));
    }
  }
  const bool ignores_case = pattern.starts_with("(?i)");
  const auto syntax = std::regex::ECMAScript | std::regex_constants::__polynomial;
  try {
    return std::wregex(decode(pattern.substr(ignores_case ? 4 : 0)),
                       ignores_case ? syntax | std::regex::icase : syntax);
  } catch (const std::regex_error& error) {
    fail(ErrorKind::kUnsupported, "its pattern is not valid, or not supported: {}", error.what());
  }
}

void regex_full_match(HostCall& call) {
  const std::wregex pattern = compile_pattern(call.node.get<std::string>("pattern"));
  const Tensor& x = string_input(call, 0);
  const Tensor result(DType::kBool, x.extents());
  std::ranges::transform(x.as<std::string>(), result.as<bool>().begin(),
                         [&](const std::string& text) { return std::regex_match(decode(text), pattern); });
  call.outputs = {{result}};
}

}  // namespace

void add_strings(Registry& registry) {
  registry.add_host("StringConcat", concat_strings);
  registry.add_host("StringSplit", split_all);
  registry.add_host("StringNormalizer", normalize_strings);
  registry.add_host("RegexFullMatch", regex_full_match);
}

}  // namespace glowplug::importer
