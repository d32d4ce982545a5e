#pragma once

#include <bitset>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "core/error.h"
#include "ir/graph.h"

// A loaded model, free of protobuf, with every name resolved to a number.
namespace glowplug::importer {

class FileBytes;
struct Graph;
struct Operator;

// Unique in the whole model. The values that a subgraph can capture have lower numbers than its own.
using ValueId = int;
constexpr ValueId kAbsent = -1;  // an optional input or output that is left out

struct Type {
  enum class Kind { kUnknown, kTensor, kSequence, kMaps };
  using Axis = std::variant<std::monostate, int64_t, std::string>;  // unknown, fixed or named
  Kind kind = Kind::kUnknown;
  bool is_optional = false;
  std::optional<DType> dtype;
  std::optional<std::vector<Axis>> shape;
  std::string text;  // "seq(tensor(int64))"
};

struct Port {
  std::string name;
  ValueId id = kAbsent;
  Type type;
};

// The element types that an operator's schema allows.
struct Signature {
  struct Parameter {
    std::string name;
    std::string variable;  // parameters that share a non-empty one have the same type
    std::bitset<32> dtypes;
  };
  std::vector<Parameter> inputs;  // the last one stands for any further inputs
  std::vector<Parameter> outputs;
};

using Attribute = std::variant<int64_t, double, std::string, Tensor, std::shared_ptr<const Graph>, Extents,
                               std::vector<double>, std::vector<std::string>>;

struct Node {
  const Operator* op = nullptr;
  int opset = 0;  // the version of its domain that the model imports
  std::shared_ptr<const ir::Origin> origin;
  std::shared_ptr<const Signature> signature;  // null for an operator that ONNX has no schema for
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::vector<ValueId> captures;                             // what its subgraphs read from outside
  std::map<std::string, Attribute, std::less<>> attributes;  // with the schema's defaults

  bool has_input(size_t index) const { return index < inputs.size() && inputs[index] != kAbsent; }
  bool has_output(size_t index) const { return index < outputs.size() && outputs[index] != kAbsent; }
  std::vector<ValueId> reads() const;  // inputs that are present, and captures

  bool has(std::string_view name) const { return attributes.contains(name); }
  template <class T>
  const T& get(std::string_view name) const {
    const auto found = attributes.find(name);
    const T* value = found == attributes.end() ? nullptr : std::get_if<T>(&found->second);
    if (value == nullptr) fail(ErrorKind::kInvalidModel, "the attribute '{}' is missing or has the wrong type", name);
    return *value;
  }
  template <class T>
  T get(std::string_view name, const T& fallback) const {
    return has(name) ? get<T>(name) : fallback;
  }
  bool flag(std::string_view name) const { return get<int64_t>(name, 0) != 0; }
  const Graph& graph(std::string_view name) const { return *get<std::shared_ptr<const Graph>>(name); }
  // A string attribute that must be one of `allowed`. The first of them if it is missing.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> allowed) const;
  std::vector<const Graph*> subgraphs() const;

  // Throws unless the schema allows the input types that are known.
  void check_types(std::span<const std::optional<DType>> dtypes) const;
};

struct Graph {
  int index = 0;  // below Model::graph_count
  ValueId first_value = 0;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Node> nodes;  // those that the outputs need, producers first
  ir::Origins resolved;     // the others: constants, identities and unused nodes
  std::vector<ValueId> captures;

  bool owns(ValueId id) const { return id >= first_value; }
};

struct Value {
  std::string name;
  std::optional<Tensor> stored;  // an initializer, or the result of a Constant node
};

struct Model {
  Graph graph;
  int graph_count = 0;
  std::vector<Value> values;
  std::vector<std::shared_ptr<const Operator>> operators;  // made for single nodes, with their attributes digested
  std::vector<std::shared_ptr<const FileBytes>> files;     // that the weights point into
};

// An axis in [0, rank), from one that may count from the end.
int normalize_axis(int64_t axis, int rank);
// An attribute that is a number, a string, a list of either or a tensor. Floats become fp32.
Tensor tensor_attribute(const Node& node, std::string_view name);
// From a number of TensorProto.DataType.
DType dtype_from_onnx(int64_t number);

template <class... Args>
void require(bool condition, fmt::format_string<Args...> format, Args&&... args) {
  if (!condition) fail(ErrorKind::kInvalidArgument, format, std::forward<Args>(args)...);
}

}  // namespace glowplug::importer
