#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "onnx/expr.h"
#include "onnx/model.h"

namespace glowplug::importer {

// What a lowering asks of the segment that it is part of.
class Surroundings {
 public:
  virtual ~Surroundings() = default;
  // Does not return if the elements are known only once the segment has run: the node is lowered again in the next.
  virtual std::vector<Dim> elements(ir::Value value) = 0;
  // `value`, or what an earlier segment computed for it.
  virtual ir::Value keep(const Node& node, std::string_view label, ir::Value value) = 0;
};

// One node on its way to primitives. An Error that a lowering throws gets the node's name from the caller.
class Lowering {
 public:
  // An input that is left out is null.
  Lowering(const Node& node, std::vector<ir::Value> inputs, ir::Builder& builder, Surroundings& surroundings);

  const Node& node;
  ir::Builder& builder;
  Assumptions& assume;

  Expr input(size_t index) const;
  Expr input(size_t index, int rank) const;  // throws for any other rank
  std::optional<Expr> optional_input(size_t index) const;
  std::vector<Expr> inputs() const;
  // Ignored if the node leaves that output out.
  void set(size_t index, const Expr& result);
  void set(const Expr& result) { set(0, result); }
  const std::vector<ir::Value>& outputs() const { return outputs_; }

  // The elements of an integer input, as symbols if they vary. For sizes and positions.
  std::vector<Dim> sizes(size_t index) { return surroundings_.elements(input(index).value()); }
  Shape shape(size_t index);  // none of which may be negative
  Dim size(size_t index);     // of an input with one element
  // The same, but other values compile another variant. For axes, steps and flags.
  Extents pinned(size_t index);
  // What older opsets give as an attribute, and newer ones as an input.
  std::optional<std::vector<Dim>> sizes(std::string_view attribute, size_t index);
  std::optional<Extents> pinned(std::string_view attribute, size_t index);

  // For sizes that depend on data. `read` ends the segment after `value` is computed, and gives its elements to the
  // rest of the lowering in the next one. Work done before that is repeated there, unless it has passed through `keep`.
  std::vector<Dim> read(std::string_view label, const Expr& value);
  Expr keep(std::string_view label, const Expr& value);

  int axis(const Expr& x) const { return normalize_axis(node.get<int64_t>("axis"), x.rank()); }
  int64_t positive(std::string_view attribute) const;
  // The element type that an attribute names, unless it is missing or 0.
  DType dtype(std::string_view attribute, DType fallback) const;
  // Normalised, and checked for repeats.
  static std::vector<int> axes(const Extents& given, int rank);
  // Throws unless the sizes are equal.
  void expect_size(std::string_view what, const Dim& actual, const Dim& expected) const;
  void expect_not_negative(std::string_view what, const Dim& size) const;

  Expr wrap(ir::Value value) const { return {builder, value}; }
  Expr constant(Tensor tensor) const { return wrap(builder.constant(std::move(tensor))); }
  Expr attribute(std::string_view name) const { return constant(tensor_attribute(node, name)); }
  Expr scalar(DType dtype, double value) const { return wrap(builder.scalar(dtype, value)); }
  Expr integer(const Dim& value) const { return wrap(builder.symbolic(DType::kInt64, {}, {value})); }
  Expr integers(std::vector<Dim> values) const;
  Expr iota(const Dim& count) const { return wrap(builder.iota(count)); }

 private:
  std::vector<ir::Value> inputs_;
  std::vector<ir::Value> outputs_;
  Surroundings& surroundings_;
};

}  // namespace glowplug::importer
