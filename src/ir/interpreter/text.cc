// Numbers as strings, and back.
#include <charconv>
#include <cmath>

#include "core/error.h"
#include "ir/interpreter/compute.h"

namespace glowplug::ir::interpreter {
namespace {

std::string to_text(const Tensor& numbers, int64_t index) {
  if (numbers.dtype() == DType::kUint64) return fmt::to_string(static_cast<uint64_t>(numbers.integer_at(index)));
  if (!is_float(numbers.dtype())) return fmt::to_string(numbers.integer_at(index));
  const double value = numbers.float_at(index);
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value < 0 ? "-INF" : "INF";
  return numbers.dtype() == DType::kFloat64 ? fmt::to_string(value) : fmt::to_string(static_cast<float>(value));
}

template <class T>
std::optional<T> parse(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\r\n";
  text = text.substr(0, text.find_last_not_of(kSpaces) + 1);
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  if (text.starts_with('+')) text.remove_prefix(1);
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

// Integers never pass through a float.
bool store_parsed(const Tensor& numbers, int64_t index, std::string_view text) {
  if (const auto whole = is_integer(numbers.dtype()) ? parse<int64_t>(text) : std::nullopt) {
    numbers.set_integer(index, *whole);
  } else if (const auto large = is_integer(numbers.dtype()) ? parse<uint64_t>(text) : std::nullopt) {
    numbers.set_integer(index, static_cast<int64_t>(*large));
  } else if (const auto real = parse<double>(text)) {
    numbers.set_float(index, *real);
  } else {
    return false;
  }
  return true;
}

}  // namespace

void run(const CastText& /*unused*/, const Work& work) {
  const Tensor& source = work.operands[0];
  const int64_t size = source.size();
  for (int64_t i = 0; i < size; ++i) {
    if (source.dtype() != DType::kString) {
      work.result.as<std::string>()[i] = to_text(source, i);
    } else if (const std::string& text = source.as<std::string>()[i]; !store_parsed(work.result, i, text)) {
      const ir::Origins& origins = work.node.origins;
      fail(ErrorKind::kInvalidArgument, "{}: {:?} is not a number", origins.empty() ? "cast" : origins[0]->describe(),
           text);
    }
  }
}

}  // namespace glowplug::ir::interpreter
