#pragma once

#include <algorithm>
#include <cctype>
#include <charconv>
#include <string>
#include <string_view>
#include <vector>

// Reads the values of options.
namespace glowplug::option_text {

// The tables have each row's key and values, so Options::set words the error.
struct BadValue {};

inline std::string_view trimmed(std::string_view text) {
  const auto is_space = [](unsigned char c) { return std::isspace(c) != 0; };
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

inline std::string lowercase(std::string_view text) {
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

inline bool to_bool(std::string_view text) {
  return one_of<bool>(text, {{"true", true}, {"false", false}, {"1", true}, {"0", false}});
}

// Never negative.
template <class T>
T to_number(std::string_view text) {
  T value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || text.starts_with('-')) throw BadValue{};
  return value;
}

inline int to_count(std::string_view text) { return to_number<int>(text); }

inline std::vector<std::string> to_list(std::string_view text, char separator = ',') {
  std::vector<std::string> items;
  while (!text.empty()) {
    const size_t length = std::min(text.find(separator), text.size());
    if (const auto item = trimmed(text.substr(0, length)); !item.empty()) items.emplace_back(item);
    text.remove_prefix(std::min(length + 1, text.size()));
  }
  return items;
}

}  // namespace glowplug::option_text
