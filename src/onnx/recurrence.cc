// The host's loop takes several steps in a turn, as each turn costs microseconds, and on the GPU a wait.
#include "onnx/recurrence.h"

#include <algorithm>

#include "onnx/graph_checks.h"
#include "onnx/host_call.h"
#include "onnx/lowering.h"

namespace glowplug::importer {
namespace {

// Each has a body, whose last inputs and last output have that many rows.
struct Turn {
  const char* body;
  int64_t steps;
};
constexpr Turn kLongTurn{"long_body", 8};
constexpr Turn kShortTurn{"body", 1};

std::vector<Port> as_ports(const ValueIds& ids) {
  std::vector<Port> ports;
  for (const ValueId id : ids) ports.push_back({.id = id});
  return ports;
}

void take_rows(Lowering& c) {
  for (size_t row = 0; row < c.node.outputs.size(); ++row) c.set(row, c.input(0).at(0, static_cast<int64_t>(row)));
}

void stack_rows(Lowering& c) {
  std::vector<Expr> rows;
  while (rows.size() < c.node.inputs.size()) rows.push_back(c.input(rows.size()));
  c.set(stack(rows, 0));
}

Graph make_body(Expansion& e, const Operator& step_op, size_t input_count, size_t state_count, size_t scanned_count,
                int64_t steps) {
  static const Operator kTakeRows{take_rows};
  static const Operator kStackRows{stack_rows};
  Graph body = e.new_graph();
  ValueIds states = e.new_values(state_count);
  body.inputs = as_ports(states);
  std::vector<ValueIds> rows;  // by scanned value and step
  for (const ValueId scanned : e.new_values(scanned_count)) {
    body.inputs.push_back({.id = scanned});
    body.nodes.push_back(e.step(kTakeRows, {scanned}, rows.emplace_back(e.new_values(steps))));
  }
  ValueIds results;
  for (int64_t step = 0; step < steps; ++step) {
    ValueIds arguments = e.inputs(input_count, states);
    for (const ValueIds& each : rows) arguments.push_back(each[step]);
    states = e.new_values(state_count + 1);
    body.nodes.push_back(e.step(step_op, std::move(arguments), states));
    results.push_back(states.back());
    states.pop_back();
  }
  states.append_range(body.nodes.emplace_back(e.step(kStackRows, results, e.new_values(1))).outputs);
  body.outputs = as_ports(states);
  order_and_prune(body);
  return body;
}

// `rows_of` gives the turn's part of a scanned tensor.
template <class RowsOf>
std::vector<Live> take_turn(HostCall& call, const Turn& turn, size_t state_count, const RowsOf& rows_of) {
  std::vector<Live> arguments = call.inputs;
  for (Live& scanned : std::span(arguments).subspan(state_count)) {
    scanned.datum = rows_of(as_tensor(scanned.datum));
    if (!scanned.shape || scanned.shape->front().fixed == turn.steps) continue;
    auto hints = std::make_shared<std::vector<SizeHint>>(*scanned.shape);
    hints->front() = {.fixed = turn.steps};
    scanned.shape = std::move(hints);
  }
  return call.run(call.node.graph(turn.body), std::move(arguments));
}

void run_turns(HostCall& call) {
  const size_t state_count = call.node.outputs.size() - 1;
  const int64_t length = call.tensor(state_count).extents()[0];
  const SizeHints& hints = call.inputs[state_count].shape;
  // Other lengths may need the kind of turn that this one does not.
  if (call.only_prepares() && length > 0 && !(hints && hints->front().fixed)) {
    for (const Turn& turn : {kLongTurn, kShortTurn}) {
      take_turn(call, turn, state_count,
                [&](const Tensor& all) { return call.concat(Sequence(turn.steps, call.slice(all, 0, 0, 1)), 0); });
    }
  }
  Sequence rows;
  for (int64_t first = 0; first < length;) {
    const Turn& turn = length - first >= kLongTurn.steps ? kLongTurn : kShortTurn;
    std::vector<Live> results = take_turn(call, turn, state_count, [&](const Tensor& all) {
      return turn.steps == length ? all : call.slice(all, 0, first, turn.steps);
    });
    // States keep their first hints.
    for (size_t i = 0; i < state_count; ++i) call.inputs[i].datum = std::move(results[i].datum);
    rows.push_back(as_tensor(results.back().datum));
    first += turn.steps;
  }
  call.outputs = std::move(call.inputs);
  call.outputs.resize(state_count);
  if (rows.empty()) rows.emplace_back(DType::kFloat32, Extents{0});
  call.outputs.push_back({rows.size() == 1 ? rows[0] : call.concat(rows, 0)});
}

}  // namespace

ValueIds add_recurrence(Expansion& e, const Operator& step_op, size_t input_count, const ValueIds& states,
                        const ValueIds& scanned) {
  static const Operator kTurns{.run = run_turns};
  Node loop{&kTurns, e.node.opset, e.node.origin, nullptr, states, e.new_values(states.size() + 1)};
  loop.inputs.append_range(scanned);
  for (const Turn& turn : {kLongTurn, kShortTurn}) {
    Graph body = make_body(e, step_op, input_count, states.size(), scanned.size(), turn.steps);
    loop.captures = body.captures;
    loop.attributes[turn.body] = std::make_shared<const Graph>(std::move(body));
  }
  const ValueIds outputs = loop.outputs;
  e.add(std::move(loop));
  return outputs;
}

}  // namespace glowplug::importer
