#include "session/segment.h"

#include <algorithm>

#include "onnx/limits.h"
#include "onnx/registry.h"

namespace glowplug::session {
namespace {

// Unwinds a lowering that needs to see data which this segment computes.
struct Blocked {};

bool needs_no_kernel(ir::Value value) { return value->is_constant || value->is<ir::Input, ir::Symbolic>(); }

}  // namespace

bool is_if(const importer::Node& node) { return node.has("then_branch"); }

Segment::Segment(Plan& plan, const Progress& progress, Binder& binder, Devices& devices, const Origins& too_few)
    : plan_(plan), progress_(progress), binder_(binder), devices_(devices), too_few_(too_few) {
  for (const importer::Node* node : progress.remaining) pending_.insert(node->outputs.begin(), node->outputs.end());
}

ir::Value Segment::value_of(ValueId id) {
  if (const auto found = values_.find(id); found != values_.end()) return found->second;
  if (!plan_.is_constant(id)) return values_[id] = binder_.bind(id);
  if (const auto& stored = plan_.model().values[id].stored) return values_[id] = binder_.builder().constant(*stored);
  lower_constant(id);
  return values_.at(id);
}

// With a stack of its own, since a chain of constant nodes can be as long as the model.
void Segment::lower_constant(ValueId id) {
  const auto is_waiting = [&](ValueId each) {
    return each != kAbsent && plan_.producer(each) != nullptr && !values_.contains(each);
  };
  for (std::vector<ValueId> stack{id}; !stack.empty();) {
    const importer::Node& node = *plan_.producer(stack.back());
    if (const auto input = std::ranges::find_if(node.inputs, is_waiting); input != node.inputs.end()) {
      stack.push_back(*input);
      continue;
    }
    define(node, lower(node), {*node.origin, "folded", "it depends only on weights"});
    stack.pop_back();
  }
}

std::vector<ir::Value> Segment::lower(const importer::Node& node) {
  std::vector<ir::Value> inputs;
  for (const ValueId id : node.inputs) {
    if (id != kAbsent && plan_.is_constant(id)) value_of(id);  // its errors name its own node
  }
  try {
    for (const ValueId id : node.inputs) inputs.push_back(id == kAbsent ? nullptr : value_of(id));
    binder_.builder().set_origins({node.origin});
    importer::Lowering lowering(node, std::move(inputs), binder_.builder(), *this);
    node.op->lower(lowering);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.has_output(i) && lowering.outputs()[i] == nullptr) {
        fail(ErrorKind::kUnsupported, "output {} is not supported", i);
      }
      if (node.has_output(i)) importer::check_rank(lowering.outputs()[i]->rank());
    }
    return lowering.outputs();
  } catch (const Error& error) {
    const std::string name = node.origin->describe();
    throw std::string_view(error.what()).starts_with(name) ? error : error.within(name);
  }
}

void Segment::define(const importer::Node& node, const std::vector<ir::Value>& outputs,
                     Explanation::Placement placement) {
  for (size_t i = 0; i < outputs.size(); ++i) {
    values_[node.outputs[i]] = outputs[i];
    pending_.erase(node.outputs[i]);
  }
  placements_.push_back(std::move(placement));
}

bool Segment::try_lower(const importer::Node& node) {
  if (std::ranges::any_of(node.reads(), [&](ValueId id) { return pending_.contains(id); })) return false;
  return node.op->lower ? try_lower_operator(node) : is_if(node) && try_inline_if(node);
}

bool Segment::try_lower_operator(const importer::Node& node) {
  offered_.clear();
  try {
    const std::vector<ir::Value> outputs = lower(node);
    auto placement = place(node, outputs);
    if (placement) define(node, outputs, std::move(*placement));
    return placement.has_value();
  } catch (const Blocked&) {
    std::vector<ir::Value> work;
    for (const auto& [id, partial] : offered_) work.push_back(partial.value);
    if (inlining_depth_ == 0 && place(node, std::move(work))) kept_.merge(offered_);
    return false;
  }
}

bool Segment::try_inline_if(const importer::Node& node) {
  const auto condition = ir::known_elements(value_of(node.inputs[0]));
  if (!condition || condition->size() != 1) return false;
  const bool is_true = !binder_.builder().assumptions().equal(condition->front(), 0);
  const importer::Graph& arm = node.graph(is_true ? "then_branch" : "else_branch");
  if (!arm.inputs.empty() || arm.outputs.size() != node.outputs.size()) return false;
  const auto can_bind = [&](ValueId id) {
    return values_.contains(id) || plan_.is_constant(id) || binder_.is_tensor(id);
  };
  if (!std::ranges::all_of(arm.captures, can_bind)) return false;

  const size_t placed_before = placements_.size();
  ++inlining_depth_;
  const bool is_whole = std::ranges::all_of(arm.nodes, [&](const importer::Node& inner) {
    return !std::ranges::any_of(inner.outputs, [&](ValueId id) { return id != kAbsent && !plan_.is_constant(id); }) ||
           try_lower(inner);
  });
  --inlining_depth_;
  if (!is_whole) {
    placements_.resize(placed_before);
    return false;
  }
  std::vector<ir::Value> outputs;
  for (const importer::Port& output : arm.outputs) outputs.push_back(value_of(output.id));
  define(node, outputs, {*node.origin, "folded", "its condition follows from constants and shapes"});
  return true;
}

// Nothing if the node belongs to the other provider.
std::optional<Explanation::Placement> Segment::place(const importer::Node& node, std::vector<ir::Value> results) {
  std::erase(results, nullptr);
  if (std::ranges::all_of(results, needs_no_kernel)) return {{*node.origin, "folded", "it needs no kernel"}};
  const std::vector<ir::Value> kernels =
      ancestors(std::move(results), [&](ir::Value value) { return needs_no_kernel(value) || placed_.contains(value); });

  const auto exclusion = exclusion_of(*node.origin, kernels);
  const Device device = exclusion ? exclusion->device : devices_.preferred();
  const bool is_unfused = exclusion && device == Device::kGpu;
  if (const auto why = device == Device::kCpu ? refusal(Device::kCpu, kernels) : std::nullopt) {
    fail(ErrorKind::kUnsupported, "{}: {}", node.origin->describe(), *why);
  }
  if (device_ && (device_ != device || is_unfused_ != is_unfused)) return std::nullopt;
  if (exclusion && device == Device::kCpu) plan_.partitioning().fall_back(*node.origin, exclusion->reason);
  device_ = device;
  is_unfused_ = is_unfused;
  nodes_with_kernels_.insert(node.origin.get());
  placed_.insert(kernels.begin(), kernels.end());
  return {{*node.origin, name_of(device), exclusion ? exclusion->reason : ""}};
}

std::optional<Partitioning::Exclusion> Segment::exclusion_of(const ir::Origin& node,
                                                             const std::vector<ir::Value>& kernels) {
  if (devices_.preferred() == Device::kCpu) return std::nullopt;
  if (auto reason = refusal(Device::kGpu, kernels)) return {{Device::kCpu, std::move(*reason)}};
  if (auto exclusion = plan_.partitioning().exclusion_of(node)) return exclusion;
  if (!too_few_.contains(&node)) return std::nullopt;
  return {{devices_.options().excluded_device, "its partition is smaller than min_subgraph_size"}};
}

std::optional<std::string> Segment::refusal(Device device, const std::vector<ir::Value>& kernels) {
  const Provider& provider = devices_.provider(device);
  for (const ir::Value kernel : kernels) {
    if (auto reason = provider.refusal(*kernel)) return reason;
  }
  return std::nullopt;
}

std::vector<Dim> Segment::elements(ir::Value value) {
  auto elements = binder_.elements(value);
  if (!elements) throw Blocked{};
  return std::move(*elements);
}

ir::Value Segment::keep(const importer::Node& node, std::string_view label, ir::Value value) {
  if (value->is_constant) return value;
  const ValueId id = plan_.place_for(node, label);
  if (progress_.kept.contains(id)) return value_of(id);
  offered_[id] = {&node, value};
  return value;
}

}  // namespace glowplug::session
