#include "session/execution.h"

#include <algorithm>

#include "onnx/registry.h"

namespace glowplug::session {
namespace {

using Result = Variant::Result;

Tensor tensor_of(const Result& result, Frame& frame) {
  if (const auto* computed = std::get_if<Result::FromEngine>(&result.source)) return frame.outputs[computed->port];
  if (const auto* constant = std::get_if<Tensor>(&result.source)) return *constant;
  Extents extents = evaluate(result.shape, frame.symbols);
  if (const auto* passed = std::get_if<Result::FromFrame>(&result.source)) {
    return std::get<Tensor>(frame[passed->id].live.datum).viewed_as(std::move(extents));
  }
  const auto& [dtype, elements] = std::get<Result::FromSymbols>(result.source);
  Tensor tensor(dtype, std::move(extents));
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.set_integer(i, elements[i].evaluate(frame.symbols));
  return tensor;
}

}  // namespace

class Execution::HostCall final : public importer::HostCall {
 public:
  HostCall(const importer::Node& node, Execution& execution) : importer::HostCall(node), execution_(execution) {}

  Tensor to_host(const Tensor& tensor) override { return execution_.devices_.on_host(tensor); }
  Tensor slice(const Tensor& tensor, int axis, int64_t start, int64_t size) override {
    return execution_.devices_.slice(tensor, axis, start, size);
  }
  Tensor concat(std::span<const Tensor> parts, int axis) override { return execution_.devices_.concat(parts, axis); }
  std::vector<importer::Live> run(const importer::Graph& graph, std::vector<importer::Live> arguments) override {
    return execution_.call(graph, std::move(arguments));
  }
  bool only_prepares() const override { return !execution_.purpose_.has_real_data; }

 private:
  Execution& execution_;
};

void Execution::run(const importer::Graph& graph) {
  std::shared_ptr<const Variant> variant;  // keeps the next stage alive
  for (Stage* stage = &plan_.first_stage(graph); stage != nullptr; stage = variant->next.get()) {
    if (*frame_.checkpoint) (*frame_.checkpoint)();
    variant = run_segment(*stage);
    store_results(*variant);
    for (const Variant::HostStep& step : variant->host_steps) run_on_host(step);
  }
  if (trace_ == nullptr || !trace_->graphs.insert(&graph).second) return;
  for (const auto& origin : graph.resolved) {
    trace_->explanation.nodes.push_back({*origin, "folded", "it is a constant, an identity or unused"});
  }
}

std::shared_ptr<const Variant> Execution::run_segment(Stage& stage) {
  bool has_overflowed = purpose_.is_wide;
  bool has_trimmed = false;
  for (;;) {
    std::shared_ptr<const Variant> variant;
    try {
      variant = dispatcher_.select(plan_, stage, frame_, purpose_.fit, has_overflowed || stage.has_overflowed);
      run_engine(variant);
      return variant;
    } catch (const Overflow& overflow) {
      if (!variant || !variant->is_narrowed)
        fail(ErrorKind::kInternal, "an engine that is not narrowed reported an overflow");
      const bool is_remembered = purpose_.has_real_data && dispatcher_.widen(stage, *variant, overflow);
      has_overflowed = !is_remembered;
    } catch (const OutOfMemory&) {
      if (std::exchange(has_trimmed, true)) throw;
      frame_.outputs.clear();
      plan_.trim();
      devices_.trim();
    }
  }
}

void Execution::run_engine(const std::shared_ptr<const Variant>& variant) {
  frame_.inputs.clear();
  frame_.outputs.clear();
  for (const ValueId id : variant->inputs) {
    frame_.inputs.push_back(variant->device == Device::kCpu ? frame_.on_host(id, devices_)
                                                            : std::get<Tensor>(frame_[id].live.datum));
  }
  const bool stay_on_device = frame_.device_outputs != nullptr && variant->device == Device::kGpu;
  for (const Variant::Output& output : variant->outputs) {
    Extents extents = evaluate(output.shape, frame_.symbols);
    auto callers = stay_on_device ? (*frame_.device_outputs)(output.id, output.dtype, extents) : std::nullopt;
    const Memory memory = stay_on_device ? Memory::kDevice : output.memory;
    frame_.outputs.push_back(callers ? std::move(*callers)
                                     : devices_.allocate(output.dtype, std::move(extents), memory));
  }
  const Call call{frame_.symbols, frame_.inputs, frame_.outputs};
  const bool only_explains = trace_ != nullptr && !trace_->measures && devices_.only_builds(variant->device);
  if (const Engine* engine = only_explains ? variant->stand_in.get() : variant->engine.get()) engine->run(call);
  if (trace_ != nullptr) record(variant, call);
}

void Execution::record(const std::shared_ptr<const Variant>& variant, const Call& call) {
  if (!trace_->variants.insert(variant).second) return;
  Explanation& explanation = trace_->explanation;
  explanation.nodes.append_range(variant->placements);
  if (!variant->engine) return;
  explanation.segments.push_back(
      {name_of(variant->device), variant->preconditions.assumptions.describe(), variant->engine->kernels()});
  if (trace_->measures) trace_->timings.push_back(variant->engine->measure(call));
}

void Execution::store_results(const Variant& variant) {
  for (const Result& result : variant.results) {
    Slot& slot = frame_[result.id] = result.description;
    slot.live.datum = tensor_of(result, frame_);
  }
  for (const ValueId id : variant.last_uses) frame_[id] = {};
  frame_.inputs.clear();
  frame_.outputs.clear();
}

void Execution::run_on_host(const Variant::HostStep& step) {
  const importer::Node& node = *step.node;
  const auto count_in = [](const std::vector<ValueId>& ids, ValueId id) { return std::ranges::count(ids, id); };
  HostCall call(node, *this);
  for (const ValueId id : node.inputs) {
    importer::Live& input = call.inputs.emplace_back();
    if (id == kAbsent) continue;
    // Moving lets a sequence grow without being copied.
    const bool may_move =
        count_in(step.last_uses, id) > 0 && count_in(node.inputs, id) + count_in(node.captures, id) == 1;
    input = may_move ? std::move(frame_[id].live) : frame_[id].live;
  }
  try {
    node.op->run(call);
    if (call.outputs.size() < node.outputs.size()) {
      fail(ErrorKind::kInvalidModel, "it names {} outputs, but gives {}", node.outputs.size(), call.outputs.size());
    }
  } catch (const Error& error) {
    throw error.within(node.origin->describe());
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.has_output(i)) frame_[node.outputs[i]] = {.live = std::move(call.outputs[i])};
  }
  for (const ValueId id : step.last_uses) frame_[id] = {};
}

std::vector<importer::Live> Execution::call(const importer::Graph& graph, std::vector<importer::Live> arguments) {
  if (arguments.size() != graph.inputs.size()) {
    fail(ErrorKind::kInvalidModel, "its graph has {} inputs, expected {}", graph.inputs.size(), arguments.size());
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    const ValueId id = graph.inputs[i].id;
    if (!arguments[i].shape) arguments[i].shape = plan_.declared_shape(id);
    frame_[id] = {.live = std::move(arguments[i])};
  }
  run(graph);
  std::vector<importer::Live> results;
  for (auto output = graph.outputs.begin(); output != graph.outputs.end(); ++output) {
    const bool is_repeated = std::ranges::contains(output + 1, graph.outputs.end(), output->id, &importer::Port::id);
    importer::Live& live = frame_[output->id].live;
    results.push_back(graph.owns(output->id) && !is_repeated ? std::move(live) : live);
  }
  return results;
}

}  // namespace glowplug::session
