#include "session/sample_inputs.h"

#include <algorithm>
#include <cctype>

namespace glowplug {
namespace {

// A model does not declare which integers it takes, so this goes by convention.
std::uniform_int_distribution<int> safe_integers(std::string_view name, const Tensor& tensor) {
  using Range = std::uniform_int_distribution<int>;
  if (name.contains("type")) return Range(0, 0);                                 // token types: some models have one
  if (tensor.size() == 1 || tensor.dtype() == DType::kBool) return Range(1, 1);  // a count, a size or a switch
  if (tensor.dtype() == DType::kUint8) return Range(0, 255);                     // pixels
  return Range(0, 1);                                                            // indices into any table
}

}  // namespace

Tensor sample_input(const PortInfo& input, const Extents& extents, std::mt19937_64& random) {
  if (!input.type.starts_with("tensor(") || !input.dtype || input.dtype == DType::kString) {
    fail(ErrorKind::kInvalidArgument, "cannot generate input '{}', which is a {}", input.name, input.type);
  }
  Tensor tensor(*input.dtype, extents);
  std::string name = input.name;
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
  const bool is_mask = name.contains("mask");
  std::normal_distribution<double> floats;
  std::uniform_int_distribution<int> integers = safe_integers(name, tensor);
  for (int64_t i = 0, count = tensor.size(); i < count; ++i) {
    if (is_mask) {
      tensor.set_integer(i, 1);
    } else if (is_float(tensor.dtype())) {
      tensor.set_float(i, floats(random));
    } else {
      tensor.set_integer(i, integers(random));
    }
  }
  return tensor;
}

}  // namespace glowplug
