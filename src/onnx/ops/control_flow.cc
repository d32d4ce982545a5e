#include <algorithm>
#include <limits>

#include "onnx/host_call.h"
#include "onnx/ops/families.h"

namespace glowplug::importer {
namespace {

// In the shape that the body declares for it, since exporters write both [] and [1].
Live scalar_for(const Port& port, DType dtype, int64_t value) {
  const bool is_vector = port.type.shape && port.type.shape->size() == 1;
  const Tensor tensor(dtype, is_vector ? Extents{1} : Extents{});
  tensor.set_integer(0, value);
  return {tensor, std::make_shared<std::vector<SizeHint>>(tensor.rank(), SizeHint{.fixed = 1})};
}

void expect_ports(const Graph& body, size_t inputs, size_t least_outputs) {
  if (body.inputs.size() != inputs || body.outputs.size() < least_outputs) {
    fail(ErrorKind::kInvalidModel, "its body has {} inputs and {} outputs, expected {} and at least {}",
         body.inputs.size(), body.outputs.size(), inputs, least_outputs);
  }
}

// With no iteration to show the shape, it is the declared one, with unknown sizes as 0.
Tensor stack_or_empty(HostCall& call, const Sequence& rows, int64_t axis, const Type& declared) {
  if (!rows.empty()) return call.stack(rows, axis);
  Extents extents;
  for (const Type::Axis& size : declared.shape.value_or(std::vector<Type::Axis>{})) {
    extents.push_back(std::holds_alternative<int64_t>(size) ? std::get<int64_t>(size) : 0);
  }
  const int rank = static_cast<int>(extents.size()) + 1;
  extents.insert(extents.begin() + (declared.shape ? normalize_axis(axis, rank) : 0), 0);
  return {declared.dtype.value_or(DType::kFloat32), std::move(extents)};
}

// What a body hands to its next iteration, and what it adds to the scan outputs.
struct Iteration {
  std::vector<Live> carried;
  std::vector<Sequence> rows;

  std::vector<Live> arguments(std::vector<Live> before, std::vector<Live> after) {
    for (Live& value : carried) before.push_back({std::move(value.datum), value.shape});
    std::ranges::move(after, std::back_inserter(before));
    return before;
  }

  // Carried values keep their first hints. Those of the results would follow a growing size, and compile for each.
  void absorb(std::span<Live> results) {
    for (size_t i = 0; i < carried.size(); ++i) carried[i].datum = std::move(results[i].datum);
    for (size_t i = 0; i < rows.size(); ++i) rows[i].push_back(as_tensor(results[carried.size() + i].datum));
  }
};

Iteration begin_iterating(std::span<Live> carried, size_t result_count) {
  return {{std::move_iterator(carried.begin()), std::move_iterator(carried.end())},
          std::vector<Sequence>(result_count - carried.size())};
}

void run_if(HostCall& call) {
  const bool is_true = call.integer(call.inputs[0].datum) != 0;
  call.outputs = call.run(call.node.graph(is_true ? "then_branch" : "else_branch"), {});
}

void loop(HostCall& call) {
  const Graph& body = call.node.graph("body");
  call.inputs.resize(std::max<size_t>(call.inputs.size(), 2));
  expect_ports(body, call.inputs.size(), call.inputs.size() - 1);
  const int64_t limit =
      call.node.has_input(0) ? call.integer(call.inputs[0].datum) : std::numeric_limits<int64_t>::max();
  bool goes_on = !call.node.has_input(1) || call.integer(call.inputs[1].datum) != 0;

  Iteration state = begin_iterating(std::span(call.inputs).subspan(2), body.outputs.size() - 1);
  for (int64_t i = 0; i < limit && goes_on; ++i) {
    std::vector<Live> counters{scalar_for(body.inputs[0], DType::kInt64, i),
                               scalar_for(body.inputs[1], DType::kBool, 1)};
    std::vector<Live> results = call.run(body, state.arguments(std::move(counters), {}));
    goes_on = call.integer(results[0].datum) != 0;
    state.absorb(std::span(results).subspan(1));
  }
  call.outputs = std::move(state.carried);
  for (const Sequence& rows : state.rows) {
    call.outputs.push_back({stack_or_empty(call, rows, 0, body.outputs[1 + call.outputs.size()].type)});
  }
}

int64_t entry(const Node& node, std::string_view name, size_t index) {
  if (!node.has(name)) return 0;
  const auto& values = node.get<Extents>(name);
  if (index >= values.size()) fail(ErrorKind::kInvalidModel, "{} has too few entries", name);
  return values[index];
}

SizeHints without_axis(const SizeHints& hints, int axis) {
  if (!hints || axis >= hints->size()) return nullptr;
  auto rest = std::make_shared<std::vector<SizeHint>>(*hints);
  rest->erase(rest->begin() + axis);
  return rest;
}

std::vector<Live> scan(HostCall& call, std::span<Live> inputs) {
  const Node& node = call.node;
  const Graph& body = node.graph("body");
  const int64_t count = node.get<int64_t>("num_scan_inputs");
  require(count > 0 && count <= inputs.size(), "num_scan_inputs is {}, but it has {} inputs", count, inputs.size());
  const std::span<Live> scanned = inputs.last(count);
  expect_ports(body, inputs.size(), inputs.size() - count);

  std::vector<int> axes;
  int64_t length = 0;
  for (const Live& input : scanned) {
    const Tensor& tensor = as_tensor(input.datum);
    axes.push_back(normalize_axis(entry(node, "scan_input_axes", axes.size()), tensor.rank()));
    const int64_t size = tensor.extents()[axes.back()];
    require(axes.size() == 1 || size == length, "its inputs have lengths {} and {}", length, size);
    length = size;
  }

  Iteration state = begin_iterating(inputs.first(inputs.size() - count), body.outputs.size());
  for (int64_t step = 0; step < length; ++step) {
    std::vector<Live> rows;
    for (size_t i = 0; i < scanned.size(); ++i) {
      const bool is_reversed = entry(node, node.opset < 9 ? "directions" : "scan_input_directions", i) != 0;
      rows.push_back({call.row(as_tensor(scanned[i].datum), axes[i], is_reversed ? length - 1 - step : step),
                      without_axis(scanned[i].shape, axes[i])});
    }
    std::vector<Live> results = call.run(body, state.arguments({}, std::move(rows)));
    state.absorb(results);
  }
  std::vector<Live> outputs = std::move(state.carried);
  for (size_t i = 0; i < state.rows.size(); ++i) {
    if (entry(node, "scan_output_directions", i) != 0) std::ranges::reverse(state.rows[i]);
    const Type& declared = body.outputs[outputs.size()].type;
    outputs.push_back({stack_or_empty(call, state.rows[i], entry(node, "scan_output_axes", i), declared)});
  }
  return outputs;
}

// Opset 8 has a batch axis in front of everything.
void batched_scan(HostCall& call) {
  if (call.node.has_input(0)) fail(ErrorKind::kUnsupported, "sequence_lens is not supported");
  const Extents& first = call.tensor(1).extents();
  require(!first.empty() && first[0] > 0, "its inputs have no batch");
  std::vector<Sequence> batches;
  for (int64_t item = 0; item < first[0]; ++item) {
    std::vector<Live> inputs;
    for (size_t i = 1; i < call.inputs.size(); ++i) {
      require(call.tensor(i).rank() > 0 && call.tensor(i).extents()[0] == first[0], "its inputs differ in batch size");
      inputs.push_back({call.row(call.tensor(i), 0, item)});
    }
    const std::vector<Live> results = scan(call, inputs);
    batches.resize(results.size());
    for (size_t i = 0; i < results.size(); ++i) batches[i].push_back(as_tensor(results[i].datum));
  }
  for (const Sequence& items : batches) call.outputs.push_back({call.stack(items, 0)});
}

void sequence_map(HostCall& call) {
  const Graph& body = call.node.graph("body");
  const size_t length = call.sequence(0).size();
  Iteration state = begin_iterating({}, body.outputs.size());
  for (size_t i = 0; i < length; ++i) {
    std::vector<Live> arguments;
    for (const Live& input : call.inputs) {
      const auto* sequence = std::get_if<Sequence>(&input.datum);
      require(sequence == nullptr || sequence->size() == length, "its sequences differ in length");
      arguments.push_back(sequence != nullptr ? Live{(*sequence)[i]} : input);
    }
    std::vector<Live> results = call.run(body, std::move(arguments));
    state.absorb(results);
  }
  for (Sequence& rows : state.rows) call.outputs.push_back({std::move(rows)});
}

}  // namespace

void add_control_flow(Registry& registry) {
  registry.add_host("If", run_if);
  registry.add_host("Loop", loop);
  registry.add_host("Scan", [](HostCall& call) {
    if (call.node.opset < 9) return batched_scan(call);
    call.outputs = scan(call, call.inputs);
  });
  registry.add_host("SequenceMap", sequence_map);
}

}  // namespace glowplug::importer
