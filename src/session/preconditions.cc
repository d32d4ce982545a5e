#include "session/preconditions.h"

#include <algorithm>

#include "ir/interpreter.h"

namespace glowplug::session {
namespace {

// A symbol takes its value where it first appears, and must have the same wherever it appears again.
bool bind(const Dim& dim, int64_t value, Frame& frame) {
  if (dim.is_constant()) return dim.constant() == value;
  const int symbol = dim.as_symbol().value_or(0);
  if (frame.is_bound[symbol]) return frame.symbols[symbol] == value;
  frame.is_bound[symbol] = true;
  frame.symbols[symbol] = value;
  return true;
}

bool have_same_bytes(const Tensor& a, const Tensor& b) {
  const auto bytes = [](const Tensor& t) { return std::span(static_cast<const char*>(t.data()), t.bytes()); };
  return std::ranges::equal(bytes(a), bytes(b));
}

bool matches(const Preconditions::Operand& operand, Frame& frame, Devices& devices) {
  const auto* tensor = std::get_if<Tensor>(&frame[operand.id].live.datum);
  if (tensor == nullptr || tensor->dtype() != operand.dtype || tensor->rank() != operand.shape.size()) return false;
  for (int axis = 0; axis < tensor->rank(); ++axis) {
    if (!bind(operand.shape[axis], tensor->extents()[axis], frame)) return false;
  }
  return !operand.contents || have_same_bytes(*operand.contents, frame.on_host(operand.id, devices));
}

bool matches(const Preconditions::Reading& reading, Frame& frame, Devices& devices) {
  if (!reading.before.hold_for(frame.symbols)) return false;
  const Tensor tensor = reading.evaluate(frame, devices, frame.symbols);
  for (int64_t i = 0; i < std::ssize(reading.elements); ++i) {
    if (!bind(reading.elements[i], tensor.integer_at(i), frame)) return false;
  }
  return true;
}

}  // namespace

Tensor Preconditions::Reading::evaluate(Frame& frame, Devices& devices, std::span<const int64_t> symbols) const {
  if (arithmetic.graph.nodes.empty()) return frame.on_host(arithmetic.inputs[0], devices);
  std::vector<Tensor> inputs;
  for (const ValueId id : arithmetic.inputs) inputs.push_back(frame.on_host(id, devices));
  return ir::interpret(arithmetic.graph, inputs, symbols)[0];
}

bool Preconditions::are_met(Frame& frame, Devices& devices) const {
  frame.symbols.assign(assumptions.examples().size(), 0);
  frame.is_bound.assign(frame.symbols.size(), false);
  const auto match = [&](const auto& condition) { return matches(condition, frame, devices); };
  return std::ranges::all_of(operands, match) && std::ranges::all_of(readings, match) &&
         assumptions.hold_for(frame.symbols);
}

}  // namespace glowplug::session
