#include "onnx/lowering.h"

#include <algorithm>

namespace glowplug::importer {

Lowering::Lowering(const Node& node, std::vector<ir::Value> inputs, ir::Builder& builder, Surroundings& surroundings)
    : node(node),
      builder(builder),
      assume(builder.assumptions()),
      inputs_(std::move(inputs)),
      outputs_(node.outputs.size()),
      surroundings_(surroundings) {
  std::vector<std::optional<DType>> dtypes;
  for (const ir::Value input : inputs_) dtypes.push_back(input != nullptr ? std::optional(input->dtype) : std::nullopt);
  node.check_types(dtypes);
}

Expr Lowering::input(size_t index) const {
  if (!node.has_input(index)) fail(ErrorKind::kInvalidModel, "input {} is missing", index);
  return wrap(inputs_[index]);
}

Expr Lowering::input(size_t index, int rank) const {
  const Expr x = input(index);
  require(x.rank() == rank, "input {} has rank {}, expected {}", index, x.rank(), rank);
  return x;
}

std::optional<Expr> Lowering::optional_input(size_t index) const {
  return node.has_input(index) ? std::optional(input(index)) : std::nullopt;
}

std::vector<Expr> Lowering::inputs() const {
  std::vector<Expr> all;
  for (size_t i = 0; i < inputs_.size(); ++i) all.push_back(input(i));
  return all;
}

void Lowering::set(size_t index, const Expr& result) {
  if (node.has_output(index)) outputs_[index] = result.value();
}

Shape Lowering::shape(size_t index) {
  Shape elements = sizes(index);
  for (const Dim& element : elements) expect_not_negative("a size", element);
  return elements;
}

Dim Lowering::size(size_t index) {
  const std::vector<Dim> elements = sizes(index);
  require(elements.size() == 1, "input {} has {} elements, expected 1", index, elements.size());
  return elements[0];
}

Extents Lowering::pinned(size_t index) {
  Extents values;
  for (const Dim& element : sizes(index)) values.push_back(assume.pin(element));
  return values;
}

std::optional<std::vector<Dim>> Lowering::sizes(std::string_view attribute, size_t index) {
  if (node.has(attribute)) return to_shape(node.get<Extents>(attribute));
  return node.has_input(index) ? std::optional(sizes(index)) : std::nullopt;
}

std::optional<Extents> Lowering::pinned(std::string_view attribute, size_t index) {
  if (node.has(attribute)) return node.get<Extents>(attribute);
  return node.has_input(index) ? std::optional(pinned(index)) : std::nullopt;
}

std::vector<Dim> Lowering::read(std::string_view label, const Expr& value) {
  return surroundings_.elements(keep(label, value).value());
}

Expr Lowering::keep(std::string_view label, const Expr& value) {
  return wrap(surroundings_.keep(node, label, value.value()));
}

int64_t Lowering::positive(std::string_view attribute) const {
  const int64_t value = node.get<int64_t>(attribute);
  require(value > 0, "{} is {}, expected 1 or more", attribute, value);
  return value;
}

DType Lowering::dtype(std::string_view attribute, DType fallback) const {
  return node.flag(attribute) ? dtype_from_onnx(node.get<int64_t>(attribute)) : fallback;
}

std::vector<int> Lowering::axes(const Extents& given, int rank) {
  std::vector<int> axes;
  for (const int64_t each : given) {
    const int axis = normalize_axis(each, rank);
    require(!std::ranges::contains(axes, axis), "axis {} is repeated", axis);
    axes.push_back(axis);
  }
  return axes;
}

void Lowering::expect_size(std::string_view what, const Dim& actual, const Dim& expected) const {
  require(assume.equal(actual, expected), "{} is {}, expected {}", what, assume.example(actual),
          assume.example(expected));
}

void Lowering::expect_not_negative(std::string_view what, const Dim& size) const {
  require(!assume.less(size, 0), "{} is {}, expected 0 or more", what, assume.example(size));
}

Expr Lowering::integers(std::vector<Dim> values) const {
  const int64_t count = std::ssize(values);
  return wrap(builder.symbolic(DType::kInt64, {count}, std::move(values)));
}

}  // namespace glowplug::importer
