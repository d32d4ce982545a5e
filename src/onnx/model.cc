#include "onnx/model.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace glowplug::importer {
namespace {

std::vector<std::string_view> names_of(const std::bitset<32>& dtypes) {
  std::vector<std::string_view> names;
  for (size_t number = 0; number < dtypes.size(); ++number) {
    if (dtypes[number]) names.push_back(name_of(static_cast<DType>(number)));
  }
  return names;
}

template <class Element, class Given>
Tensor tensor_of(DType dtype, const std::vector<Given>& elements, Extents extents) {
  Tensor tensor(dtype, std::move(extents));
  std::ranges::transform(elements, tensor.as<Element>().begin(), [](const Given& x) { return Element(x); });
  return tensor;
}

template <class Element, class Given>
std::optional<Tensor> scalar_or_vector(DType dtype, const Attribute& attribute) {
  if (const auto* one = std::get_if<Given>(&attribute)) return tensor_of<Element, Given>(dtype, {*one}, {});
  const auto* many = std::get_if<std::vector<Given>>(&attribute);
  if (many == nullptr) return std::nullopt;
  return tensor_of<Element>(dtype, *many, {std::ssize(*many)});
}

}  // namespace

std::vector<ValueId> Node::reads() const {
  std::vector<ValueId> ids = inputs;
  std::erase(ids, kAbsent);
  ids.append_range(captures);
  return ids;
}

std::string_view Node::choice(std::string_view name, std::initializer_list<std::string_view> allowed) const {
  if (!has(name)) return *allowed.begin();
  const auto& value = get<std::string>(name);
  if (!std::ranges::contains(allowed, value)) {
    fail(ErrorKind::kInvalidModel, "the attribute '{}' is '{}', expected one of: {}", name, value,
         fmt::join(allowed, ", "));
  }
  return value;
}

std::vector<const Graph*> Node::subgraphs() const {
  std::vector<const Graph*> graphs;
  for (const auto& [name, attribute] : attributes) {
    if (const auto* graph = std::get_if<std::shared_ptr<const Graph>>(&attribute)) graphs.push_back(graph->get());
  }
  return graphs;
}

void Node::check_types(std::span<const std::optional<DType>> dtypes) const {
  if (!signature || signature->inputs.empty()) return;
  std::map<std::string_view, DType> bound;
  for (size_t i = 0; i < dtypes.size(); ++i) {
    const std::optional<DType> dtype = dtypes[i];
    if (!dtype) continue;
    const auto& parameter = signature->inputs[std::min(i, signature->inputs.size() - 1)];
    if (!parameter.dtypes[static_cast<size_t>(*dtype)]) {
      fail(ErrorKind::kInvalidModel, "input {} ({}) has type {}, but opset {} allows only: {}", i, parameter.name,
           name_of(*dtype), opset, fmt::join(names_of(parameter.dtypes), ", "));
    }
    if (parameter.variable.empty()) continue;
    const DType expected = bound.try_emplace(parameter.variable, *dtype).first->second;
    if (expected != *dtype) {
      fail(ErrorKind::kInvalidModel, "input {} ({}) has type {}, expected {} as an earlier input has", i,
           parameter.name, name_of(*dtype), name_of(expected));
    }
  }
}

int normalize_axis(int64_t axis, int rank) {
  require(axis >= -rank && axis < rank, "axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Tensor tensor_attribute(const Node& node, std::string_view name) {
  if (const auto found = node.attributes.find(name); found != node.attributes.end()) {
    if (auto tensor = scalar_or_vector<int64_t, int64_t>(DType::kInt64, found->second)) return *tensor;
    if (auto tensor = scalar_or_vector<float, double>(DType::kFloat32, found->second)) return *tensor;
    if (auto tensor = scalar_or_vector<std::string, std::string>(DType::kString, found->second)) return *tensor;
  }
  return node.get<Tensor>(name);
}

DType dtype_from_onnx(int64_t number) {
  constexpr int kComplex64 = 14;
  constexpr int kComplex128 = 15;
  if (number == kComplex64 || number == kComplex128) fail(ErrorKind::kUnsupported, "complex tensors are not supported");
  if (number < 1) fail(ErrorKind::kInvalidModel, "a tensor has no element type");
  if (number > static_cast<int>(DType::kInt2)) fail(ErrorKind::kUnsupported, "element type {} is unknown", number);
  return static_cast<DType>(number);
}

}  // namespace glowplug::importer
