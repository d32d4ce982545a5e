#include "ir/interpreter.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>
#include <unordered_set>

#include "core/error.h"
#include "ir/interpreter/compute.h"

namespace glowplug::ir {
namespace interpreter {
namespace {

void run(const Symbolic& symbolic, const Work& work) {
  int64_t position = 0;
  for (const Dim& element : symbolic.elements) work.result.set_integer(position++, element.evaluate(work.symbols));
}

void run(const Iota& /*unused*/, const Work& work) {
  const auto values = work.result.as<int64_t>();
  std::ranges::iota(values, int64_t{0});
}

}  // namespace

Tensor compute(const Node& node, std::span<const Tensor> operands, std::span<const int64_t> symbols) {
  const Extents extents = evaluate(node.shape, symbols);
  return std::visit(
      [&]<class P>(const P& primitive) -> Tensor {
        if constexpr (std::is_same_v<P, Input>) {
          fail(ErrorKind::kInternal, "input {} has no data", primitive.port);
        } else if constexpr (std::is_same_v<P, Constant>) {
          return primitive.tensor;
        } else if constexpr (std::is_same_v<P, Reshape>) {
          return operands[0].viewed_as(extents);
        } else {
          const Work work{node, operands, symbols, Tensor(node.dtype, extents)};
          if (work.result.size() > 0) run(primitive, work);
          return work.result;
        }
      },
      node.primitive);
}

}  // namespace interpreter

namespace {

std::vector<Value> sources_of(Value node) {
  std::vector<Value> sources = node->operands;
  for (Value& source : sources) {
    if (source->is<Broadcast>() && interpreter::repeats_operands(*node)) source = source->operands[0];
  }
  return sources;
}

std::vector<Value> needed_in_order(const std::vector<Value>& outputs) {
  std::unordered_set<Value> seen(outputs.begin(), outputs.end());
  std::vector<Value> needed(seen.begin(), seen.end());
  for (size_t i = 0; i < needed.size(); ++i) {
    for (Value operand : sources_of(needed[i])) {
      if (seen.insert(operand).second) needed.push_back(operand);
    }
  }
  std::ranges::sort(needed, {}, &Node::id);
  return needed;
}

// Frees each tensor after its last use.
std::vector<Tensor> evaluate_all(const std::vector<Value>& outputs, std::unordered_map<Value, Tensor> data,
                                 std::span<const int64_t> symbols) {
  const std::vector<Value> needed = needed_in_order(outputs);
  std::unordered_map<Value, int> uses;
  for (Value output : outputs) ++uses[output];
  for (Value node : needed) {
    for (Value operand : sources_of(node)) ++uses[operand];
  }
  const auto take = [&](const std::vector<Value>& values) {
    std::vector<Tensor> tensors;
    for (Value value : values) {
      tensors.push_back(data.at(value));
      if (--uses[value] == 0) data.erase(value);
    }
    return tensors;
  };
  for (Value node : needed) {
    if (!data.contains(node)) data.emplace(node, interpreter::compute(*node, take(sources_of(node)), symbols));
  }
  return take(outputs);
}

}  // namespace

std::vector<Tensor> interpret(const Graph& graph, std::span<const Tensor> inputs, std::span<const int64_t> symbols) {
  if (inputs.size() != graph.inputs.size()) {
    fail(ErrorKind::kInternal, "expected {} inputs, got {}", graph.inputs.size(), inputs.size());
  }
  std::unordered_map<Value, Tensor> data;
  for (size_t port = 0; port < inputs.size(); ++port) {
    const Node& node = *graph.inputs[port];
    const Extents extents = evaluate(node.shape, symbols);
    if (inputs[port].dtype() != node.dtype || inputs[port].extents() != extents) {
      fail(ErrorKind::kInternal, "input {}: expected {}{}, got {}{}", port, name_of(node.dtype),
           glowplug::to_string(extents), name_of(inputs[port].dtype()), glowplug::to_string(inputs[port].extents()));
    }
    data.emplace(&node, inputs[port]);
  }
  return evaluate_all(graph.outputs, std::move(data), symbols);
}

Tensor evaluate_constant(Value value) {
  if (!value->is_constant) fail(ErrorKind::kInternal, "this {} is not a constant", name_of(value->primitive));
  if (const auto* stored = value->as<Constant>()) return stored->tensor;
  return evaluate_all({value}, {}, {}).front();
}

void compute_alone(const Node& node, std::span<const Tensor> operands, const Tensor& result) {
  const interpreter::Work work{node, operands, {}, result};
  if (const auto* sort = node.as<Sort>()) return interpreter::run(*sort, work);
  if (const auto* suppress = node.as<Suppress>()) return interpreter::run(*suppress, work);
  interpreter::run(std::get<CastText>(node.primitive), work);
}

void fail_index_out_of_range(const Node& node, int64_t index, int64_t extent) {
  const std::string where = node.origins.empty() ? std::string(name_of(node.primitive)) : node.origins[0]->describe();
  if (extent == 0) fail(ErrorKind::kInvalidArgument, "{}: index {} is out of range: the axis is empty", where, index);
  fail(ErrorKind::kInvalidArgument, "{}: index {} is out of range: expected {} to {}", where, index, -extent,
       extent - 1);
}

}  // namespace glowplug::ir
