// The leaves, and how every node enters the graph.
#include "ir/builder.h"

#include <algorithm>

#include "core/error.h"
#include "core/hash.h"
#include "ir/builder/checks.h"
#include "ir/builder/constants.h"
#include "ir/printer.h"

namespace glowplug::ir {
namespace {

bool has_static_fields(const Node& node) {
  if (const auto* slice = node.as<Slice>()) return is_static(slice->starts);
  if (const auto* convolution = node.as<Convolution>()) return is_static(convolution->sliding.pads);
  if (const auto* window = node.as<Window>()) return is_static(window->sliding.pads);
  if (const auto* attention = node.as<Attention>()) return attention->causal_offset.value_or(0).is_constant();
  return !node.is<Input, Symbolic>();
}

uint64_t fingerprint_of(const Node& node) {
  const std::string fields = std::string(name_of(node.primitive)) + attributes_of(node.primitive);
  uint64_t hash = hash_bytes(fields.data(), fields.size(), static_cast<uint64_t>(node.dtype));
  for (const Dim& size : node.shape) hash = hash_combine(hash, size.hash());
  for (Value operand : node.operands) hash = hash_combine(hash, operand->fingerprint);
  return hash;
}

bool compute_the_same(const Node& a, const Node& b) {
  if (name_of(a.primitive) != name_of(b.primitive)) return false;
  if (a.is<Constant>()) return hold_same_data(a.as<Constant>()->tensor, b.as<Constant>()->tensor);
  return a.dtype == b.dtype && a.operands == b.operands && a.shape == b.shape &&
         attributes_of(a.primitive) == attributes_of(b.primitive);
}

}  // namespace

Value Builder::intern(Node node) {
  const auto [first, last] = by_fingerprint_.equal_range(node.fingerprint);
  const auto same = std::find_if(first, last, [&](const auto& entry) { return compute_the_same(*entry.second, node); });
  if (same != last) {
    Node& shared = *graph_.nodes[same->second->id];
    // Constants and views do no work of their own, and may be shared by a whole model.
    if (!shared.is_constant && !shared.is_view()) merge_origins(shared.origins, origins_);
    return &shared;
  }
  node.id = static_cast<int>(graph_.nodes.size());
  node.origins = origins_;
  Value made = graph_.nodes.emplace_back(std::make_unique<Node>(std::move(node))).get();
  by_fingerprint_.emplace(made->fingerprint, made);
  return made;
}

Value Builder::add(Primitive primitive, std::vector<Value> operands, DType dtype, Shape shape) {
  Node node{std::move(primitive), std::move(operands), dtype, std::move(shape), origins_};
  node.is_constant =
      is_static(node.shape) && has_static_fields(node) && std::ranges::all_of(node.operands, &Node::is_constant);
  if (!node.is<Input>()) {
    if (auto tensor = fold_constant(node)) return constant(std::move(*tensor));
    if (auto elements = fold_symbolic(node, assumptions_))
      return symbolic(dtype, evaluate(node.shape, {}), std::move(*elements));
  }
  node.fingerprint = fingerprint_of(node);
  return intern(std::move(node));
}

Graph Builder::finish(std::vector<Value> outputs) && {
  graph_.outputs = std::move(outputs);
  std::vector<bool> needed(graph_.nodes.size());
  for (Value output : graph_.outputs) needed[output->id] = true;
  for (size_t id = needed.size(); id-- > 0;) {
    if (!needed[id]) continue;
    for (Value operand : graph_.nodes[id]->operands) needed[operand->id] = true;
  }
  std::erase_if(graph_.nodes, [&](const auto& node) { return !needed[node->id] && !node->template is<Input>(); });
  int id = 0;
  for (const auto& node : graph_.nodes) node->id = id++;
  return std::move(graph_);
}

Value Builder::input(DType dtype, Shape shape) {
  return copy({Input{static_cast<int>(graph_.inputs.size())}, {}, dtype, std::move(shape)}, {});
}

Value Builder::constant(Tensor tensor) {
  if (tensor.memory() != Memory::kHost) fail(ErrorKind::kInternal, "a constant must be in host memory");
  tensor = copy_if_small(std::move(tensor));
  return intern({.primitive = Constant{tensor},
                 .dtype = tensor.dtype(),
                 .shape = to_shape(tensor.extents()),
                 .is_constant = true,
                 .fingerprint = fingerprint_of(tensor)});
}

Value Builder::scalar(DType dtype, double value) {
  const Tensor tensor(dtype, {});
  tensor.set_float(0, value);
  return constant(tensor);
}

Value Builder::symbolic(DType dtype, Extents extents, std::vector<Dim> elements) {
  check_type("shape arithmetic", dtype, is_integer(dtype) || dtype == DType::kBool);
  if (element_count(extents) != std::ssize(elements)) {
    fail(ErrorKind::kInternal, "{} elements cannot have the shape {}", elements.size(), glowplug::to_string(extents));
  }
  if (!is_static(elements)) return add(Symbolic{std::move(elements)}, {}, dtype, to_shape(extents));
  const Tensor tensor(dtype, std::move(extents));
  for (int64_t i = 0; i < std::ssize(elements); ++i) tensor.set_integer(i, elements[i].constant());
  return constant(tensor);
}

Value Builder::iota(Dim count) {
  check_sizes(assumptions_, {count});
  return add(Iota{}, {}, DType::kInt64, {std::move(count)});
}

Value Builder::copy(const Node& node, std::vector<Value> operands) {
  if (node.is<Constant>()) return intern(node);
  Value made = add(node.primitive, std::move(operands), node.dtype, node.shape);
  if (const auto* input = node.as<Input>()) {
    graph_.inputs.resize(std::max<size_t>(graph_.inputs.size(), input->port + 1));
    graph_.inputs[input->port] = made;
  }
  return made;
}

Value Builder::rebuild(const Node& node, std::vector<Value> operands) {
  if (operands.empty()) return copy(node, {});
  Value x = operands[0];
  const auto from = [&](int first) { return std::vector<Value>(operands.begin() + first, operands.end()); };
  const auto spatial = [&] { return Shape(node.shape.begin() + std::min(2, node.rank()), node.shape.end()); };
  if (const auto* how = node.as<Map>(); how != nullptr && how->op != ElementOp::kCast) return map(how->op, from(0));
  if (node.is<Map, CastText>()) return cast(x, node.dtype);
  if (node.is<Reshape>()) return reshape(x, node.shape);
  if (node.is<Broadcast>()) return broadcast(x, node.shape);
  if (const auto* how = node.as<Transpose>()) return transpose(x, how->order);
  if (const auto* how = node.as<Slice>()) return slice(x, how->starts, how->steps, node.shape);
  if (const auto* how = node.as<Concat>()) return concat(from(0), how->axis);
  if (const auto* how = node.as<Gather>()) return gather(x, from(1), *how, node.shape);
  if (const auto* how = node.as<Scatter>()) return scatter(x, operands[1], from(2), *how);
  if (const auto* how = node.as<Reduce>()) return reduce(x, *how);
  if (const auto* how = node.as<Scan>()) return scan(x, *how);
  if (const auto* how = node.as<Softmax>()) return softmax(x, *how);
  if (const auto* how = node.as<Normalize>()) return normalize(x, *how);
  if (node.is<Product>()) return product(x, operands[1], node.dtype);
  if (const auto* how = node.as<Convolution>()) return convolution(x, operands[1], *how, spatial(), node.dtype);
  if (const auto* how = node.as<Window>()) return window(x, *how, spatial());
  if (const auto* how = node.as<Sort>()) return sort(x, *how, node.shape.back());
  if (node.is<Suppress>()) return suppress(x, operands[1], operands[2], node.shape.back());
  const auto& how = std::get<Attention>(node.primitive);
  return attention(x, operands[1], operands[2], how.has_bias ? operands[3] : nullptr, how);
}

}  // namespace glowplug::ir
