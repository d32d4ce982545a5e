#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ir/primitives.h"

namespace glowplug::ir {

// A node of the user's model, for errors, profiles and `explain`.
struct Origin {
  std::string op_type;
  std::string name;  // the node's name, or its first output's if it has none
  std::string describe() const { return op_type + " node '" + name + "'"; }
};
using Origins = std::vector<std::shared_ptr<const Origin>>;
// Appends those that are not there yet.
void merge_origins(Origins& origins, const Origins& more);

struct Node;
using Value = const Node*;

struct Node {
  Primitive primitive;
  std::vector<Value> operands;
  DType dtype = DType::kFloat32;
  Shape shape;
  Origins origins;  // several once a pass has merged nodes
  int id = 0;       // position in the graph
  // Computable from constants alone, with a static shape. Large ones stay as recipes until a provider packs them.
  bool is_constant = false;
  // A hash of the computation. Within a process, constants with the same fingerprint hold the same data.
  uint64_t fingerprint = 0;

  int rank() const { return static_cast<int>(shape.size()); }
  template <class P>
  const P* as() const {
    return std::get_if<P>(&primitive);
  }
  template <class... P>
  bool is() const {
    return (std::holds_alternative<P>(primitive) || ...);
  }
  bool is_view() const { return is<Reshape, Transpose, Slice, Broadcast>(); }
  // Reads and writes whole row-major tensors, so nothing fuses with it.
  bool stands_alone() const { return is<Sort, Suppress, CastText>(); }
};

inline Value without_broadcast(Value value) { return value->is<Broadcast>() ? value->operands[0] : value; }

// Straight-line code. Control flow and sizes that depend on data lie between graphs.
struct Graph {
  std::vector<std::unique_ptr<Node>> nodes;  // operands come first
  std::vector<Value> inputs;                 // by port, used or not
  std::vector<Value> outputs;
};

}  // namespace glowplug::ir
