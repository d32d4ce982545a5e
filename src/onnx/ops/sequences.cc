#include <algorithm>
#include <numeric>

#include "onnx/host_call.h"
#include "onnx/ops/families.h"

namespace glowplug::importer {
namespace {

void give_scalar(HostCall& call, DType dtype, int64_t value) {
  const Tensor tensor(dtype, {});
  tensor.set_integer(0, value);
  call.outputs = {{tensor}};
}

void give_sequence(HostCall& call, Sequence& sequence) { call.outputs.push_back({std::move(sequence)}); }

// A position in the first input, which is a sequence. It defaults to the last that is allowed.
int64_t position(HostCall& call, size_t input, bool may_be_end) {
  const int64_t length = std::ssize(call.sequence(0));
  const int64_t last = may_be_end ? length : length - 1;
  const int64_t given = call.node.has_input(input) ? call.integer(call.inputs[input].datum) : last;
  require(given >= -length && given <= last, "position {} is out of range for a sequence of {}", given, length);
  return given < 0 ? given + length : given;
}

void insert(HostCall& call, Sequence& sequence, int64_t position, size_t input) {
  const Tensor& tensor = call.tensor(input);
  if (!sequence.empty() && sequence[0].dtype() != tensor.dtype()) {
    fail(ErrorKind::kInvalidModel, "input {} has type {}, expected {}", input, name_of(tensor.dtype()),
         name_of(sequence[0].dtype()));
  }
  sequence.insert(sequence.begin() + position, tensor);
}

void construct(HostCall& call) {
  Sequence sequence;
  for (int i = 0; i < call.inputs.size(); ++i) insert(call, sequence, i, i);
  give_sequence(call, sequence);
}

void concat_from_sequence(HostCall& call) {
  const Sequence& parts = call.sequence(0);
  require(!parts.empty(), "the sequence is empty");
  const int64_t axis = call.node.get<int64_t>("axis");
  call.outputs = {{call.node.flag("new_axis") ? call.stack(parts, axis)
                                              : call.concat(parts, normalize_axis(axis, parts[0].rank()))}};
}

Extents part_sizes(const Tensor& split, int64_t total) {
  Extents sizes;
  if (split.rank() == 0) {
    const int64_t size = split.integer_at(0);
    require(size > 0, "split is {}, expected 1 or more", size);
    for (int64_t left = total; left > 0; left -= size) sizes.push_back(std::min(size, left));
    return sizes;
  }
  for (int64_t i = 0; i < split.size(); ++i) sizes.push_back(split.integer_at(i));
  const bool fits = std::ranges::all_of(sizes, [&](int64_t size) { return size >= 0 && size <= total; });
  require(fits && std::reduce(sizes.begin(), sizes.end()) == total, "cannot split {} into {}", total, to_string(sizes));
  return sizes;
}

void split_to_sequence(HostCall& call) {
  const Tensor& x = call.tensor(0);
  const int axis = normalize_axis(call.node.get<int64_t>("axis"), x.rank());
  const int64_t total = x.extents()[axis];
  const bool has_split = call.node.has_input(1);
  Sequence parts;
  int64_t start = 0;
  for (const int64_t size : has_split ? part_sizes(call.to_host(call.tensor(1)), total) : Extents(total, 1)) {
    parts.push_back(has_split || call.node.flag("keepdims") ? call.slice(x, axis, start, size)
                                                            : call.row(x, axis, start));
    start += size;
  }
  give_sequence(call, parts);
}

bool has_element(const HostCall& call) {
  return call.node.has_input(0) && !std::holds_alternative<std::monostate>(call.inputs[0].datum);
}

}  // namespace

void add_sequences(Registry& registry) {
  registry.add_host("SequenceEmpty", [](HostCall& call) { call.outputs = {{Sequence{}}}; });
  registry.add_host("SequenceConstruct", construct);
  registry.add_host("SequenceInsert", [](HostCall& call) {
    insert(call, call.sequence(0), position(call, 2, true), 1);
    give_sequence(call, call.sequence(0));
  });
  registry.add_host("SequenceErase", [](HostCall& call) {
    call.sequence(0).erase(call.sequence(0).begin() + position(call, 1, false));
    give_sequence(call, call.sequence(0));
  });
  registry.add_host("SequenceAt",
                    [](HostCall& call) { call.outputs = {{call.sequence(0)[position(call, 1, false)]}}; });
  registry.add_host("SequenceLength",
                    [](HostCall& call) { give_scalar(call, DType::kInt64, std::ssize(call.sequence(0))); });
  registry.add_host("ConcatFromSequence", concat_from_sequence);
  registry.add_host("SplitToSequence", split_to_sequence);

  registry.add_host("Optional", [](HostCall& call) {
    call.outputs = std::move(call.inputs);
    call.outputs.resize(1);
  });
  registry.add_host("OptionalHasElement",
                    [](HostCall& call) { give_scalar(call, DType::kBool, has_element(call) ? 1 : 0); });
  registry.add_host("OptionalGetElement", [](HostCall& call) {
    require(has_element(call), "the optional is empty");
    call.outputs = std::move(call.inputs);
  });
}

}  // namespace glowplug::importer
