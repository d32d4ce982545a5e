#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <string>
#include <vector>

#include "core/error.h"
#include "ir/builder.h"
#include "ir/interpreter.h"

namespace glowplug::ir {

using Numbers = std::vector<double>;

inline constexpr Coordinate kIndices{Coordinate::Source::kIndices, 0};

inline Numbers numbers_in(const Tensor& tensor) {
  Numbers numbers(tensor.size());
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = tensor.float_at(static_cast<int64_t>(i));
  return numbers;
}

inline int count_of(const Graph& graph, std::string_view name) {
  return static_cast<int>(
      std::ranges::count_if(graph.nodes, [&](const auto& node) { return name_of(node->primitive) == name; }));
}

// A builder whose inputs come with their data.
struct GraphTest : testing::Test {
  Assumptions assumptions;
  Builder builder{assumptions};
  std::vector<Tensor> feeds;
  std::mt19937 random{1};

  static Tensor tensor(DType dtype, const Extents& extents, const Numbers& numbers) {
    Tensor made(dtype, extents);
    for (int64_t i = 0; i < made.size(); ++i) made.set_float(i, numbers.at(i));
    return made;
  }

  Tensor noise(const Extents& extents, DType dtype = DType::kFloat32) {
    Numbers numbers(element_count(extents));
    std::ranges::generate(numbers, [&] { return std::uniform_real_distribution(-2.0, 2.0)(random); });
    return tensor(dtype, extents, numbers);
  }

  Value feed(const Tensor& data) {
    feeds.push_back(data);
    return builder.input(data.dtype(), to_shape(data.extents()));
  }
  Value floats(const Extents& extents, const Numbers& numbers) {
    return feed(tensor(DType::kFloat32, extents, numbers));
  }
  Value input(const Shape& shape, DType dtype = DType::kFloat32) {
    feeds.push_back(noise(evaluate(shape, assumptions.examples()), dtype));
    return builder.input(dtype, shape);
  }
  Value weights(const Extents& extents) { return builder.constant(noise(extents)); }
  Value number(double value) { return builder.scalar(DType::kFloat32, value); }
  Value integers(const std::vector<Dim>& elements) {
    return builder.symbolic(DType::kInt64, {std::ssize(elements)}, elements);
  }
  Value map(ElementOp op, Value a) { return builder.map(op, {a}); }
  Value map(ElementOp op, Value a, Value b) { return builder.map(op, {a, b}); }
  Value select(Value condition, Value a, Value b) { return builder.map(ElementOp::kSelect, {condition, a, b}); }

  // Leaves the builder open for more.
  Tensor run(Value value) const {
    Graph view;
    view.inputs = builder.graph().inputs;
    view.outputs = {value};
    return interpret(view, feeds, assumptions.examples())[0];
  }
  Numbers numbers(Value value) const { return numbers_in(run(value)); }
};

template <class Action>
std::string error_of(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace glowplug::ir
