#pragma once

#include <gmock/gmock.h>

#include "core/error.h"
#include "session/session.h"

namespace glowplug {

using Numbers = std::vector<double>;

inline constexpr const char* kTextHeader = R"(<ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 3]>)";

// From a graph in ONNX's text syntax.
inline Session load_text(const std::string& graph, const Options& options = {.device = Device::kCpu}) {
  return Session::from_bytes(kTextHeader + graph, options);
}

// A vector, unless it is given a shape.
inline Tensor tensor_of(DType dtype, const Numbers& numbers, const std::optional<Extents>& extents = {}) {
  Tensor tensor(dtype, extents.value_or(Extents{std::ssize(numbers)}));
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.set_float(i, numbers[i]);
  return tensor;
}

inline Tensor floats(const Numbers& numbers, const std::optional<Extents>& extents = {}) {
  return tensor_of(DType::kFloat32, numbers, extents);
}

inline Tensor scalar_of(DType dtype, double number) { return tensor_of(dtype, {number}, Extents{}); }

inline Numbers numbers_in(const Datum& datum) {
  const auto& tensor = std::get<Tensor>(datum);
  Numbers numbers;
  for (int64_t i = 0; i < tensor.size(); ++i) numbers.push_back(tensor.float_at(i));
  return numbers;
}

}  // namespace glowplug
