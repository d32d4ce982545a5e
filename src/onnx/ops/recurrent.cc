// RNN, GRU and LSTM. One product covers the inputs of all times, and a loop does the rest.
#include "onnx/ops/activations.h"
#include "onnx/ops/families.h"
#include "onnx/ops/quantization.h"
#include "onnx/recurrence.h"

namespace glowplug::importer {
namespace {

enum RecurrentInput : size_t { kX, kW, kR, kBias, kLengths, kInitialHidden, kInitialCell, kPeepholes, kInputCount };

bool is_lstm(const Node& node) { return node.origin->op_type.ends_with("LSTM"); }
bool is_gru(const Node& node) { return node.origin->op_type == "GRU"; }
size_t state_count(const Node& node) { return is_lstm(node) ? 2 : 1; }

// For each direction, whether it runs backward.
std::vector<bool> directions(const Node& node) {
  const std::string_view mode = node.choice("direction", {"forward", "reverse", "bidirectional"});
  return mode == "bidirectional" ? std::vector{false, true} : std::vector{mode == "reverse"};
}

Dim hidden_size(const Lowering& c) { return c.input(kR, 3).size(2); }

// Between the node's layout and the one that has the batch second.
Expr swap_layout(const Lowering& c, const Expr& x) { return c.node.flag("layout") ? x.move_axis(0, 1) : x; }

// Turns each sequence of [time, batch, size] round, within its own length.
Expr backward(const Lowering& c, const Expr& x) {
  if (!c.node.has_input(kLengths)) return x.reverse(0);
  const Expr lengths = c.input(kLengths, 1).cast(DType::kInt64).along(1, 3);
  const Expr time = c.iota(x.size(0)).along(0, 3);
  return x.take_along(0, where(time < lengths, lengths - 1 - time, time));
}

// Gives the states [directions, batch, hidden], the inputs' part of the gates [time, directions, batch, gates], and the
// times.
void prepare_recurrence(Lowering& c) {
  const Expr x = swap_layout(c, c.input(kX, 3)).widened();
  const Expr weights = c.input(kW, 3).widened();
  const std::vector<bool> is_backward = directions(c.node);
  const Shape state{std::ssize(is_backward), x.size(1), hidden_size(c)};
  c.expect_size("the number of directions in W", weights.size(0), state[0]);
  c.expect_size("the number of rows in W", weights.size(1), state[2] * (is_lstm(c.node) ? 4 : is_gru(c.node) ? 3 : 1));
  size_t output = 0;
  for (; output < state_count(c.node); ++output) {
    const size_t given = kInitialHidden + output;
    c.set(output, (c.node.has_input(given) ? swap_layout(c, c.input(given, 3)).widened() : x.like(0)).broadcast(state));
  }
  std::vector<Expr> gates;
  for (int d = 0; d < std::ssize(is_backward); ++d) {
    Expr sums = matmul(x, weights.at(0, d).transpose({1, 0}));
    if (c.node.has_input(kBias)) sums = sums + c.input(kBias, 2).widened().at(0, d).slice(0, 0, weights.size(1));
    gates.push_back(is_backward[d] ? backward(c, sums) : sums);
  }
  c.set(output, stack(gates, 1));
  c.set(output + 1, c.iota(x.size(0)));
}

// One time step. Each direction's activations, and their parameters, follow those of the one before.
class Cell {
 public:
  explicit Cell(const Lowering& c)
      : c_(c),
        size_(hidden_size(c)),
        names_(c.node.get("activations", std::vector<std::string>{})),
        all_alphas_(c.node.get("activation_alpha", std::vector<double>{})),
        all_betas_(c.node.get("activation_beta", std::vector<double>{})) {}

  std::vector<Expr> next_states(int direction) {
    direction_ = direction;
    return is_lstm(c_.node) ? lstm() : std::vector{is_gru(c_.node) ? gru() : plain()};
  }

 private:
  using Activation = std::function<Expr(const Expr&)>;

  Activation next_activation(const std::string& fallback, bool clips = true) {
    const std::string name = used_ < names_.size() ? names_[used_++] : fallback;
    return [=, this, first = take_parameters(name)](const Expr& x) {
      auto [alphas, betas] = first;
      const double limit = c_.node.get("clip", 0.0);
      return activate(name, clips && limit > 0 ? clamp(x, -limit, limit) : x, alphas, betas);
    };
  }

  // Steps over the activation's parameters, and gives the lists as they were.
  std::pair<std::span<const double>, std::span<const double>> take_parameters(const std::string& name) {
    const std::pair before(alphas_, betas_);
    activate(name, c_.scalar(DType::kFloat32, 0), alphas_, betas_);
    return before;
  }

  Expr own(size_t input) const { return c_.input(input).widened().at(0, direction_); }
  Expr state(size_t index) const { return own(kInputCount + index); }
  Expr from_input() const { return state(state_count(c_.node)); }
  Expr gate(const Expr& gates, int index) const { return gates.slice(-1, size_ * index, size_); }

  Expr from_hidden(const Expr& hidden, int first_gate, int gate_count) const {
    const Expr weights = own(kR);
    const Expr sums = matmul(hidden, weights.slice(0, size_ * first_gate, size_ * gate_count).transpose({1, 0}));
    return c_.node.has_input(kBias) ? sums + own(kBias).slice(0, weights.size(0) + size_ * first_gate, sums.size(1))
                                    : sums;
  }

  Expr plain() { return next_activation("Tanh")(from_input() + from_hidden(state(0), 0, 1)); }

  Expr gru() {
    const Activation f = next_activation("Sigmoid");
    const Activation g = next_activation("Tanh");
    const bool resets_late = c_.node.flag("linear_before_reset");
    const Expr recurrent = from_hidden(state(0), 0, resets_late ? 3 : 2);
    const Expr update = f(gate(from_input(), 0) + gate(recurrent, 0));
    const Expr reset = f(gate(from_input(), 1) + gate(recurrent, 1));
    const Expr recalled = resets_late ? reset * gate(recurrent, 2) : from_hidden(reset * state(0), 2, 1);
    return (1 - update) * g(gate(from_input(), 2) + recalled) + update * state(0);
  }

  // The gates are the input's, the output's, the forgetting one and the candidate.
  std::vector<Expr> lstm() {
    const Activation f = next_activation("Sigmoid");
    const Activation g = next_activation("Tanh");
    const Activation h = next_activation("Tanh", /*clips=*/false);
    const Expr gates = from_input() + from_hidden(state(0), 0, 4);
    const auto opening = [&](int index, const Expr& cell) {
      return f(c_.node.has_input(kPeepholes) ? gate(gates, index) + gate(own(kPeepholes), index) * cell
                                             : gate(gates, index));
    };
    const Expr admitted = opening(0, state(1));
    const Expr kept = c_.node.flag("input_forget") ? 1 - admitted : opening(2, state(1));
    const Expr cell = kept * state(1) + admitted * g(gate(gates, 3));
    return {opening(1, cell) * h(cell), cell};
  }

  const Lowering& c_;
  Dim size_;
  int direction_ = 0;
  std::vector<std::string> names_;
  size_t used_ = 0;
  std::vector<double> all_alphas_;
  std::vector<double> all_betas_;
  std::span<const double> alphas_ = all_alphas_;
  std::span<const double> betas_ = all_betas_;
};

// A sequence that has ended keeps its states, and gives zeros.
void step_recurrence(Lowering& c) {
  const size_t states = state_count(c.node);
  std::vector<std::vector<Expr>> parts(states);
  Cell cell(c);
  for (int d = 0; d < std::ssize(directions(c.node)); ++d) {
    const std::vector<Expr> next = cell.next_states(d);
    for (size_t i = 0; i < states; ++i) parts[i].push_back(next[i]);
  }
  const Expr time = c.input(kInputCount + states + 1);
  const Expr goes_on = c.node.has_input(kLengths) ? time < c.input(kLengths, 1).cast(DType::kInt64).along(1, 3)
                                                  : c.scalar(DType::kBool, 1);
  for (size_t i = 0; i < states; ++i) c.set(i, where(goes_on, stack(parts[i], 0), c.input(kInputCount + i)));
  c.set(states, where(goes_on, stack(parts[0], 0), 0));
}

void finish_recurrence(Lowering& c) {
  const size_t states = state_count(c.node);
  const Expr x = swap_layout(c, c.input(kX));
  for (size_t i = 0; i < states; ++i) c.set(1 + i, swap_layout(c, c.input(kInputCount + i)).cast(x.dtype()));
  const std::vector<bool> is_backward = directions(c.node);
  const Expr rows =
      c.input(kInputCount + states).reshape({x.size(0), std::ssize(is_backward), x.size(1), hidden_size(c)});
  std::vector<Expr> parts;
  for (int d = 0; d < std::ssize(is_backward); ++d)
    parts.push_back(is_backward[d] ? backward(c, rows.at(1, d)) : rows.at(1, d));
  const Expr y = stack(parts, 1).cast(x.dtype());
  c.set(c.node.flag("layout") ? y.move_axis(2, 0) : y);
}

void expand_recurrence(Expansion& e) {
  static const Operator kPrepare{prepare_recurrence};
  static const Operator kStep{step_recurrence};
  static const Operator kFinish{finish_recurrence};
  const ValueIds states = e.new_values(state_count(e.node));
  const ValueIds scanned = e.new_values(2);
  ValueIds prepared = states;
  prepared.append_range(scanned);
  e.add(kPrepare, e.node.inputs, prepared);
  e.add(kFinish, e.inputs(kInputCount, add_recurrence(e, kStep, kInputCount, states, scanned)), e.node.outputs);
}

// Only the weights stay quantised: ONNX Runtime also rounds the inputs and the state, which loses accuracy.
void expand_quantized(Expansion& e) {
  static const Operator kDequantize{[](Lowering& c) {
    const auto by_direction = [](const Expr& x) { return x.rank() == 2 ? x.unsqueeze(1) : x.along(0, 3); };
    const auto [values, scale, zero] = quantized_input(c, 0, 1, 2);
    c.set(Quantized{values, by_direction(scale), by_direction(zero)}.real().transpose({0, 2, 1}));
  }};
  const ValueIds given = e.inputs(kInputCount + 4);
  const ValueIds weights = e.new_values(2);
  e.node.inputs.resize(kInputCount, kAbsent);
  for (size_t i = 0; i < 2; ++i) {
    e.add(kDequantize, {given[kW + i], given[kInputCount + 2 * i], given[kInputCount + 2 * i + 1]}, {weights[i]});
    e.node.inputs[kW + i] = weights[i];
  }
  expand_recurrence(e);
}

}  // namespace

void add_recurrent(Registry& registry) {
  for (const char* name : {"RNN", "GRU", "LSTM"}) registry.add_expanded(name, expand_recurrence);
  registry.add_expanded("com.microsoft.DynamicQuantizeLSTM", expand_quantized);
}

}  // namespace glowplug::importer
