#include "session/compiler.h"

#include <algorithm>
#include <fstream>
#include <set>

#include "core/log.h"
#include "ir/interpreter.h"
#include "ir/printer.h"
#include "onnx/file_bytes.h"
#include "onnx/registry.h"
#include "passes/pipeline.h"
#include "session/segment.h"

namespace glowplug::session {
namespace {

using Nodes = std::vector<const importer::Node*>;
using Ids = std::unordered_set<ValueId>;

void add_reads(const Nodes& nodes, Ids& ids) {
  for (const importer::Node* node : nodes) {
    for (const ValueId id : node->reads()) ids.insert(id);
  }
}

Ids outputs_of(const Nodes& nodes) {
  Ids ids;
  for (const importer::Node* node : nodes) ids.insert(node->outputs.begin(), node->outputs.end());
  ids.erase(kAbsent);
  return ids;
}

// Moves the host operators that can run now, or after each other, out of `nodes`.
Nodes take_ready_host_nodes(Nodes& nodes, const std::function<bool(const importer::Node&)>& may_take) {
  Ids pending = outputs_of(nodes);
  Nodes ready;
  Nodes waiting;
  for (const importer::Node* node : nodes) {
    const bool is_ready = node->op->run && may_take(*node) &&
                          std::ranges::none_of(node->reads(), [&](ValueId id) { return pending.contains(id); });
    (is_ready ? ready : waiting).push_back(node);
    if (!is_ready) continue;
    for (const ValueId id : node->outputs) pending.erase(id);
  }
  nodes = std::move(waiting);
  return ready;
}

class Compiler {
 public:
  Compiler(Plan& plan, const Stage& stage, Frame& frame, Devices& devices, const Segment::Origins& too_few)
      : plan_(plan),
        stage_(stage),
        graph_(*stage.progress.graph),
        frame_(frame),
        devices_(devices),
        binder_(variant_->preconditions, frame, devices),
        segment_(plan, stage.progress, binder_, devices, too_few),
        waiting_(stage.progress.remaining) {}

  // Gives the nodes that it has chosen if they are too few for a partition, and otherwise none.
  Segment::Origins partition() {
    choose_nodes();
    const bool is_too_small =
        is_fused_on_gpu() && std::ssize(segment_.nodes_with_kernels()) < devices_.options().min_subgraph_size;
    return is_too_small ? segment_.nodes_with_kernels() : Segment::Origins();
  }

  std::shared_ptr<const Variant> compile(bool wide) && {
    variant_->is_wide = wide;
    const Ids needed = plan_host_steps();
    add_results(needed);
    add_last_uses(needed);
    if (!waiting_.empty()) variant_->next = plan_.stage(next_progress());
    if (!engine_outputs_.empty()) build_engines();

    variant_->placements = std::move(segment_.placements());
    for (const importer::Node* node : host_) {
      variant_->placements.push_back({*node->origin, "host", "control flow, containers, text and seeds are host work"});
    }
    return std::move(variant_);
  }

 private:
  // Host operators that need nothing go first, so that the segment after them can be as large as possible.
  void choose_nodes() {
    host_ = take_ready_host_nodes(waiting_, [&](const importer::Node& node) {
      if (!is_if(node)) return true;
      return !plan_.is_constant(node.inputs[0]) && frame_[node.inputs[0]].contents == Contents::kData;
    });
    if (!host_.empty()) return;
    Nodes blocked;
    for (const importer::Node* node : waiting_) (segment_.try_lower(*node) ? lowered_ : blocked).push_back(node);
    waiting_ = std::move(blocked);
    host_ = take_ready_host_nodes(waiting_, [](const importer::Node&) { return true; });
    if (!waiting_.empty() && lowered_.empty() && host_.empty() && segment_.kept().empty()) {
      fail(ErrorKind::kInternal, "{}: it cannot be lowered", waiting_.front()->origin->describe());
    }
  }

  // Gives the values that are still needed once the segment has run.
  Ids plan_host_steps() {
    Ids needed;
    for (const importer::Port& output : graph_.outputs) needed.insert(output.id);
    add_reads(waiting_, needed);
    variant_->host_steps.resize(host_.size());
    for (size_t i = host_.size(); i-- > 0;) {
      Variant::HostStep& step = variant_->host_steps[i];
      step.node = host_[i];
      for (const ValueId id : step.node->reads()) {
        if (needed.insert(id).second && graph_.owns(id)) step.last_uses.push_back(id);
      }
    }
    return needed;
  }

  void add_results(const Ids& needed) {
    std::set<ValueId> ids;
    for (const ValueId id : outputs_of(lowered_)) {
      if (needed.contains(id)) ids.insert(id);
    }
    for (const importer::Node* node : host_) {
      std::ranges::copy_if(node->inputs, std::inserter(ids, ids.end()),
                           [&](ValueId id) { return id != kAbsent && plan_.is_constant(id); });
    }
    for (const importer::Port& output : graph_.outputs) {
      if (waiting_.empty() && plan_.is_constant(output.id)) ids.insert(output.id);
    }
    for (const ValueId id : ids) add_result(id, segment_.value_of(id));
    for (const auto& [id, partial] : segment_.kept()) add_result(id, partial.value);
  }

  void add_result(ValueId id, ir::Value value) {
    Variant::Result result{.id = id, .shape = value->shape};
    Slot& description = result.description;
    description.live.shape = binder_.shape_hints(value);
    description.elements = binder_.element_hints(value);
    const ir::Value unshaped = value->is<ir::Reshape>() ? value->operands[0] : value;
    if (value->is_constant) {
      result.source = aligned(ir::evaluate_constant(value));
      if (is_small(value) && value->dtype != DType::kString) description.contents = Contents::kConstant;
    } else if (const auto* symbolic = value->as<ir::Symbolic>()) {
      result.source = Variant::Result::FromSymbols{value->dtype, symbolic->elements};
      description.contents = Contents::kSymbolic;
    } else if (const auto* input = unshaped->as<ir::Input>()) {
      result.source = Variant::Result::FromFrame{binder_.source_of(*input)};
    } else {
      description.is_fresh = !std::ranges::contains(engine_outputs_, value);
      result.source = Variant::Result::FromEngine{port_for(id, value)};
    }
    variant_->results.push_back(std::move(result));
  }

  // A file's weights can lie at any address, but an engine's inputs cannot.
  Tensor aligned(const Tensor& tensor) {
    const bool is_aligned = reinterpret_cast<uintptr_t>(tensor.data()) % bytes_of(tensor.dtype()) == 0;
    return is_aligned ? tensor : devices_.copy_to_host(tensor);
  }

  // A few integers or flags are most likely sizes or conditions, which the host will read.
  bool is_wanted_on_host(ValueId id, ir::Value value) const {
    const auto& outputs = plan_.model().graph.outputs;
    return (is_small(value) && is_integral(value->dtype)) || std::ranges::contains(outputs, id, &importer::Port::id);
  }

  size_t port_for(ValueId id, ir::Value value) {
    const size_t port = std::ranges::find(engine_outputs_, value) - engine_outputs_.begin();
    if (port == engine_outputs_.size()) {
      const Memory memory = devices_.only_builds(device()) ? Memory::kHost : devices_.provider(device()).memory();
      engine_outputs_.push_back(value);
      variant_->outputs.push_back({id, value->dtype, value->shape, memory});
    }
    if (is_wanted_on_host(id, value)) variant_->outputs[port].memory = Memory::kHost;
    return port;
  }

  void add_last_uses(const Ids& needed) {
    Ids read;
    add_reads(lowered_, read);
    const Ids made = outputs_of(lowered_);
    std::ranges::copy_if(read, std::back_inserter(variant_->last_uses), [&](ValueId id) {
      return graph_.owns(id) && !needed.contains(id) && !made.contains(id) && !plan_.is_constant(id);
    });
    for (const auto& [id, node] : stage_.progress.kept) {
      if (!is_waiting(node)) variant_->last_uses.push_back(id);
    }
  }

  bool is_waiting(const importer::Node* node) const { return std::ranges::contains(waiting_, node); }

  Progress next_progress() const {
    Progress next{.graph = &graph_, .remaining = waiting_, .kept = stage_.progress.kept};
    std::erase_if(next.kept, [&](const auto& entry) { return !is_waiting(entry.second); });
    for (const auto& [id, partial] : segment_.kept()) next.kept[id] = partial.node;
    return next;
  }

  Device device() const { return segment_.device().value_or(devices_.preferred()); }

  bool is_fused_on_gpu() const { return device() == Device::kGpu && !segment_.is_unfused(); }

  void note_input_sizes(const ir::Graph& graph) {
    std::vector<Shape> seen;
    variant_->input_sizes.clear();
    for (size_t port = 0; port < graph.inputs.size(); ++port) {
      const Shape& shape = graph.inputs[port]->shape;
      if (is_static(shape) || std::ranges::contains(seen, shape)) continue;
      seen.push_back(shape);
      variant_->input_sizes.push_back(
          {variant_->inputs[port], variant_->preconditions.assumptions.example(element_count(shape))});
    }
  }

  void dump(const ir::Graph& graph) {
    static std::atomic<int> count = 0;
    const std::string path = fmt::format("glowplug_subgraph_{}.txt", ++count);
    std::ofstream file(path);
    for (const Explanation::Placement& placement : segment_.placements()) file << placement.node.describe() << '\n';
    file << '\n' << to_string(graph) << std::flush;
    if (!file) log(LogLevel::kWarning, fmt::format("dump_subgraphs cannot write '{}'", path));
  }

  void build_engines() {
    variant_->device = device();
    variant_->engine = build_engine(device());
    const bool is_last = waiting_.empty() && host_.empty() && &graph_ == &plan_.model().graph;
    if (devices_.only_builds(device()) && !is_last) variant_->stand_in = build_engine(Device::kCpu);
  }

  std::unique_ptr<Engine> build_engine(Device device) {
    Provider& provider = devices_.provider(device);
    Assumptions& assumptions = variant_->preconditions.assumptions;
    auto [graph, inputs] = binder_.extract(engine_outputs_);
    variant_->inputs = std::move(inputs);
    note_input_sizes(graph);
    if (device == Device::kGpu && devices_.options().dump_subgraphs) dump(graph);

    ir::ScheduleRules rules = provider.rules();
    if (variant_->is_wide || segment_.is_unfused()) rules.narrow_to.reset();
    rules.stays_wide = [&](const ir::Origin& node) {
      const auto is_named = [&](const std::string& name) { return name == node.name || name == node.op_type; };
      return std::ranges::any_of(devices_.options().fp32_nodes, is_named) ||
             std::ranges::any_of(widened_.nodes, [&](const auto& origin) { return origin.get() == &node; });
    };
    variant_->is_narrowed |= rules.narrow_to.has_value();
    variant_->widenings = widened_.count;
    if (devices_.options().optimize && !segment_.is_unfused()) {
      graph = passes::simplify(std::move(graph), assumptions);
    } else {
      rules.accepts = [](const ir::Region&) { return false; };
    }
    log(LogLevel::kInfo, fmt::format("compiling {} nodes for the {}", lowered_.size(), name_of(device)));
    return provider.compile(passes::schedule(std::move(graph), assumptions, rules), assumptions);
  }

  Plan& plan_;
  const Stage& stage_;
  const importer::Graph& graph_;
  Frame& frame_;
  Devices& devices_;
  const Stage::Widened widened_ = stage_.widened();
  std::shared_ptr<Variant> variant_ = std::make_shared<Variant>();
  Binder binder_;
  Segment segment_;
  Nodes lowered_;
  Nodes host_;
  Nodes waiting_;
  std::vector<ir::Value> engine_outputs_;
};

}  // namespace

std::shared_ptr<const Variant> compile_variant(Plan& plan, const Stage& stage, Frame& frame, Devices& devices,
                                               bool wide) {
  for (const auto& file : plan.model().files) file->check_unchanged();
  for (Segment::Origins too_few;;) {
    Compiler compiler(plan, stage, frame, devices, too_few);
    Segment::Origins rejected = compiler.partition();
    if (rejected.empty()) return std::move(compiler).compile(wide);
    too_few.merge(rejected);
  }
}

}  // namespace glowplug::session
