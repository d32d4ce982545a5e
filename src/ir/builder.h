#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "core/assumptions.h"
#include "ir/graph.h"

namespace glowplug::ir {

// The only way to make a graph. It infers and checks shapes (an Error says what was expected), shares equal nodes,
// drops and merges views, and folds small constants and shape arithmetic. Axes here are never negative.
// Where a primitive asks for equal sizes, they are equal under the assumptions, and may be different expressions.
class Builder {
 public:
  explicit Builder(Assumptions& assumptions) : assumptions_(assumptions) {}
  Assumptions& assumptions() const { return assumptions_; }
  void set_origins(Origins origins) { origins_ = std::move(origins); }  // of the nodes made from now on
  const Graph& graph() const { return graph_; }
  // Drops what the outputs do not need.
  Graph finish(std::vector<Value> outputs) &&;

  Value input(DType dtype, Shape shape);  // on the next port
  // A large tensor is fingerprinted by its address and owner, so its data must outlive the providers that see it.
  Value constant(Tensor tensor);
  Value scalar(DType dtype, double value);
  Value symbolic(DType dtype, Extents extents, std::vector<Dim> elements);
  Value iota(Dim count);

  // These broadcast as NumPy does.
  Value map(ElementOp op, std::vector<Value> operands);
  Value cast(Value x, DType dtype);
  Shape common_shape(const Shape& a, const Shape& b);
  Value broadcast(Value x, const Shape& shape);

  Value reshape(Value x, Shape shape);
  Value transpose(Value x, std::vector<int> order);
  Value slice(Value x, Shape starts, Extents steps, Shape shape);
  Value slice_axis(Value x, int axis, Dim start, Dim size, int64_t step = 1);
  Value concat(std::vector<Value> parts, int axis);
  // The indices are broadcast to `shape`, or to the shape of `updates`.
  Value gather(Value data, std::vector<Value> indices, Gather how, Shape shape);
  Value scatter(Value data, Value updates, std::vector<Value> indices, Scatter how);

  Value reduce(Value x, Reduce how);
  Value scan(Value x, Scan how);
  Value softmax(Value x, Softmax how);
  Value normalize(Value x, Normalize how);
  // Ranks of 2 or more; batch axes broadcast. The result has the operands' type unless one is given.
  Value product(Value a, Value b, std::optional<DType> result = {});
  Value convolution(Value x, Value weights, Convolution how, const Shape& spatial, std::optional<DType> result = {});
  Value window(Value x, Window how, const Shape& spatial);
  Value attention(Value q, Value k, Value v, Value bias_or_null, Attention how);
  Value sort(Value keys, Sort how, Dim count);
  Value suppress(Value boxes, Value scores, Value threshold, Dim count);

  // The primitive, type and shape of `node` (of any graph) on other operands of the same types and shapes.
  Value copy(const Node& node, std::vector<Value> operands);
  // The same through the methods above, which check it and simplify it against its new operands.
  Value rebuild(const Node& node, std::vector<Value> operands);

 private:
  Value add(Primitive primitive, std::vector<Value> operands, DType dtype, Shape shape);
  Value intern(Node node);
  Value elementwise(ElementOp op, std::vector<Value> operands, DType dtype);

  Assumptions& assumptions_;
  Graph graph_;
  Origins origins_;
  std::unordered_multimap<uint64_t, Value> by_fingerprint_;
};

// The elements of a small integer or bool tensor, if they follow from constants and symbols.
std::optional<std::vector<Dim>> known_elements(Value value);
// The one-element constant that `value` repeats through any views, if it does.
std::optional<Tensor> uniform_constant(Value value);

}  // namespace glowplug::ir
