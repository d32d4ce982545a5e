#include "session/session.h"

#include <algorithm>
#include <set>

#include "core/log.h"
#include "onnx/loader.h"
#include "onnx/registry.h"
#include "onnx/tensor_proto.h"
#include "session/compiled_model.h"
#include "session/execution.h"
#include "session/fork_guard.h"
#include "session/port_checks.h"
#include "session/shape_profiles.h"

namespace glowplug {
namespace {

using importer::Port;
using importer::ValueId;
using session::Frame;
using session::Plan;
using Fit = session::Purpose::Fit;

PortInfo describe(const Port& port) {
  const bool is_tensor = port.type.kind == importer::Type::Kind::kTensor;
  return {port.name, port.type.text, port.type.dtype, is_tensor ? port.type.shape : std::nullopt};
}

bool overlaps_a_feed(const Tensor& buffer, const Feeds& feeds) {
  const auto start = [](const Tensor& tensor) { return reinterpret_cast<uintptr_t>(tensor.data()); };
  return std::ranges::any_of(feeds, [&](const auto& entry) {
    const auto* feed = std::get_if<Tensor>(&entry.second);
    return feed != nullptr && start(*feed) < start(buffer) + buffer.bytes() &&
           start(buffer) < start(*feed) + feed->bytes();
  });
}

std::optional<importer::Quantization> quantization_for(const Options& given) {
  const Options options = given.with_environment();
  if (!options.int8) {
    if (!options.calibration_table.empty()) log(LogLevel::kWarning, "the calibration table is unused, as int8 is off");
    return std::nullopt;
  }
  if (options.calibration_table.empty()) return importer::Quantization();
  const std::filesystem::path folder = options.table_is_in_cache_dir ? options.cache_dir : "";
  return {{importer::CalibrationTable::read(folder / options.calibration_table), options.fp32_nodes}};
}

}  // namespace

// Lends each call a frame that an earlier one has left behind.
class FramePool {
 public:
  struct Return {
    FramePool* pool;
    void operator()(Frame* frame) const {
      frame->clear();
      const std::scoped_lock lock(pool->mutex_);
      pool->idle_.emplace_back(frame);
    }
  };
  using Loan = std::unique_ptr<Frame, Return>;

  Loan borrow() {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) idle_.push_back(std::make_unique<Frame>());
    Loan loan(idle_.back().release(), Return{this});
    idle_.pop_back();
    return loan;
  }

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<Frame>> idle_;
};

// Members are destroyed in the order that they need: background work, engines, then providers, then the weights.
struct Session::State {
  State(importer::LoadedModel loaded, const Options& options, const std::shared_ptr<gpu::Bundle>& bundle)
      : model(std::move(loaded)), devices(options, bundle) {
    for (const Port& input : model.graph.inputs) {
      (has_default(input) ? overridable : inputs).push_back(describe(input));
      inputs_by_name.push_back(&input);
    }
    std::ranges::sort(inputs_by_name, {}, &Port::name);
    std::ranges::transform(model.graph.outputs, std::back_inserter(outputs), describe);
    std::vector<session::ShapeProfile> profiles = session::read_shape_profiles(options, model);
    if (devices.preferred() != Device::kGpu) return;
    const bool is_recording = bundle && bundle->is_recording();
    if (is_recording && profiles.empty()) profiles = {session::fixed_profile(model)};
    build_profiles(profiles, false);
    // An overflow would build at the sizes of its call, for which a compiled model has no kernels.
    const bool can_overflow = devices.provider(Device::kGpu).rules().narrow_to.has_value();
    if (can_overflow && (is_recording || !devices.builds_kernels())) build_profiles(profiles, true);
  }

  static std::unique_ptr<State> open(importer::LoadedModel loaded, const Options& given) {
    if (given.context_enable && !loaded.source.compiled) compile(loaded, given).save();
    const importer::ModelSource source = std::exchange(loaded.source, {});
    return std::make_unique<State>(std::move(loaded), session::with_compiled_options(given, source).with_environment(),
                                   session::bundle_in(source));
  }

  static importer::ContextModel compile(const importer::LoadedModel& loaded, const Options& given) {
    const auto record = [&](const Options& options, const auto& bundle) { const State built(loaded, options, bundle); };
    return session::compile_model(loaded.source, given.with_environment(), record);
  }

  void build_profiles(const std::vector<session::ShapeProfile>& profiles, bool wide) {
    for (const session::ShapeProfile& profile : profiles) build_for(profile.opt, {Fit::kExact, false, wide});
    for (const session::ShapeProfile& profile : profiles) {
      build_for(profile.min, {Fit::kNear, false, wide});
      build_for(profile.max, {Fit::kNear, false, wide});
    }
  }

  // Only running shows which segments there are, and a model need not accept zeros.
  void build_for(const Feeds& shapes, session::Purpose purpose) {
    try {
      session::Trace trace;  // with one, engines that cannot run are passed over
      execute(session::zeros_like(shapes), &trace, purpose);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kInvalidArgument) throw;
      log(LogLevel::kWarning,
          fmt::format("a profile is only partly built, as the model fails on zeros of its shapes: {}", error.what()));
    }
  }

  bool has_default(const Port& input) const { return model.values[input.id].stored.has_value(); }

  void check_memory(Memory memory, std::string_view role, const std::string& name) const {
    if (memory == Memory::kDevice && !devices.has_device_memory()) {
      fail(ErrorKind::kInvalidArgument, "{} '{}' is on the GPU, but the session runs on the CPU", role, name);
    }
  }

  // Leaves the outputs in the frame.
  FramePool::Loan execute(const Feeds& feeds, session::Trace* trace, session::Purpose purpose = {},
                          const Checkpoint& checkpoint = {}, const session::DeviceOutputs* device_outputs = nullptr) {
    devices.await_application();
    FramePool::Loan frame = frames.borrow();
    frame->checkpoint = &checkpoint;
    frame->device_outputs = device_outputs;
    const std::vector<ValueId> overridden = feed(feeds, *frame);
    const std::shared_ptr<Plan> special = overridden.empty() ? nullptr : plan_overriding(overridden);
    session::Execution(special ? *special : *plan, devices, dispatcher, *frame, trace, purpose).run(model.graph);
    return frame;
  }

  // Gives the initializers that the feeds override. Both lists are sorted by name, so one pass pairs them.
  std::vector<ValueId> feed(const Feeds& feeds, Frame& frame) const {
    std::vector<ValueId> overridden;
    const Port* missing = nullptr;
    auto next = feeds.begin();
    for (const Port* input : inputs_by_name) {
      if (next == feeds.end() || next->first != input->name) {
        if (missing == nullptr && !has_default(*input) && !input->type.is_optional) missing = input;
        continue;
      }
      session::check_feed(*input, next->second);
      if (const auto* tensor = std::get_if<Tensor>(&next->second)) check_memory(tensor->memory(), "input", input->name);
      frame[input->id].live = {next->second, plan->declared_shape(input->id)};
      if (has_default(*input)) overridden.push_back(input->id);
      ++next;
    }
    if (next != feeds.end()) session::find_port(model.graph.inputs, next->first, "input");
    if (missing != nullptr) {
      fail(ErrorKind::kInvalidArgument, "input '{}' is missing, expected {}", missing->name, missing->type.text);
    }
    return overridden;
  }

  std::shared_ptr<Plan> plan_overriding(const std::vector<ValueId>& overridden) {
    constexpr size_t kMostPlans = 8;
    const std::scoped_lock lock(mutex);
    if (const auto found = overriding_plans.find(overridden); found != overriding_plans.end()) return found->second;
    if (overriding_plans.size() == kMostPlans) overriding_plans.erase(overriding_plans.begin());
    return overriding_plans[overridden] = std::make_shared<Plan>(model, partitioning, overridden);
  }

  Datum take_output(const Port& output, Frame& frame, Memory memory = Memory::kHost) {
    session::Slot& slot = frame[output.id];
    session::check_result(output, slot.live.datum);
    Datum result = slot.live.datum;
    if (auto* tensor = std::get_if<Tensor>(&result)) {
      if (!std::exchange(slot.is_fresh, false) || tensor->memory() != memory)
        *tensor = devices.copy_to(memory, *tensor);
    } else if (auto* sequence = std::get_if<Sequence>(&result)) {
      for (Tensor& element : *sequence) element = devices.copy_to_host(element);
    } else if (auto* maps = std::get_if<Maps>(&result)) {
      *maps = {devices.copy_to_host(maps->keys), devices.copy_to_host(maps->values)};
    }
    return result;
  }

  const importer::LoadedModel model;
  session::Devices devices;
  session::ForkGuard fork_guard{devices.preferred() == Device::kGpu};
  session::Partitioning partitioning{model, devices.options()};
  std::shared_ptr<Plan> plan = std::make_shared<Plan>(model, partitioning, std::vector<ValueId>());
  std::mutex mutex;
  std::map<std::vector<ValueId>, std::shared_ptr<Plan>> overriding_plans;
  FramePool frames;
  std::vector<PortInfo> inputs;
  std::vector<PortInfo> overridable;
  std::vector<PortInfo> outputs;
  std::vector<const Port*> inputs_by_name;
  session::Dispatcher dispatcher{devices};
};

Session Session::from_file(const std::filesystem::path& path, const Options& options,
                           std::vector<std::string> outputs) {
  return Session(State::open(importer::load_file(path, {options.context_file, options.original_model_folder},
                                                 {quantization_for(options), std::move(outputs)}),
                             options));
}

Session Session::from_bytes(std::string bytes, const Options& options) {
  return Session(
      State::open(importer::load_bytes(std::move(bytes), {options.context_file, options.original_model_folder},
                                       {quantization_for(options)}),
                  options));
}

std::filesystem::path Session::compile(const std::filesystem::path& path, const Options& options) {
  const importer::ContextModel compiled =
      State::compile(importer::load_file(path, {}, {quantization_for(options)}), options);
  compiled.save();
  return compiled.path;
}

std::string Session::compile_bytes(std::string bytes, const Options& options) {
  return State::compile(importer::load_bytes(std::move(bytes), {}, {quantization_for(options)}), options).bytes;
}

Session::Session(std::unique_ptr<State> state) : state_(std::move(state)) {}
Session::Session(Session&&) noexcept = default;

Session& Session::operator=(Session&& other) noexcept {
  Session taken(std::move(other));
  state_.swap(taken.state_);
  return *this;
}

Session::~Session() {
  if (state_ && state_->fork_guard.is_inherited()) std::ignore = state_.release();
}

const std::vector<PortInfo>& Session::inputs() const { return state_->inputs; }
const std::vector<PortInfo>& Session::outputs() const { return state_->outputs; }
const std::vector<PortInfo>& Session::overridable_initializers() const { return state_->overridable; }
const Metadata& Session::metadata() const { return state_->model.metadata; }
Device Session::device() const { return state_->devices.preferred(); }
std::string Session::device_name() const { return state_->devices.provider(device()).device_name(); }

std::vector<Datum> Session::run(const Feeds& feeds, const std::vector<std::string>& output_names,
                                const Checkpoint& checkpoint) const {
  const session::ForkGuard::Entry entry(state_->fork_guard);
  const std::vector<Port>& outputs = state_->model.graph.outputs;
  std::vector<size_t> chosen;
  for (const std::string& name : output_names) chosen.push_back(session::find_port(outputs, name, "output"));

  const auto frame = state_->execute(feeds, nullptr, {}, checkpoint);
  std::vector<Datum> results(chosen.empty() ? outputs.size() : chosen.size());
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = state_->take_output(outputs[chosen.empty() ? i : chosen[i]], *frame);
  }
  return results;
}

std::vector<Datum> Session::run_to(const Feeds& feeds, std::span<const Destination> destinations,
                                   const Checkpoint& checkpoint) const {
  const session::ForkGuard::Entry entry(state_->fork_guard);
  const std::vector<Port>& outputs = state_->model.graph.outputs;
  std::vector<const Port*> chosen;
  bool to_device = false;
  for (const Destination& destination : destinations) {
    chosen.push_back(&outputs[session::find_port(outputs, destination.name, "output")]);
    state_->check_memory(destination.memory, "output", destination.name);
    session::check_destination(*chosen.back(), destination.memory, destination.buffer != nullptr);
    to_device |= destination.memory == Memory::kDevice;
  }

  const session::DeviceOutputs in_place = [&](ValueId id, DType dtype,
                                              const Extents& extents) -> std::optional<Tensor> {
    const size_t i = std::ranges::find(chosen, id, &Port::id) - chosen.begin();
    if (i == chosen.size() || !destinations[i].may_spoil || chosen[i]->type.dtype != dtype) return {};
    const Tensor buffer = destinations[i].buffer(dtype, extents);
    session::check_buffer(*chosen[i], Tensor(dtype, extents, nullptr, nullptr), buffer);
    return overlaps_a_feed(buffer, feeds) ? std::nullopt : std::optional(buffer);
  };
  const auto frame = state_->execute(feeds, nullptr, {}, checkpoint, to_device ? &in_place : nullptr);
  // A result may be a view of a feed, and that feed a buffer. So all are taken, and all checked, before one is written.
  std::vector<Datum> results;
  std::vector<std::pair<Tensor, Tensor>> copies;
  for (size_t i = 0; i < chosen.size(); ++i) {
    results.push_back(state_->take_output(*chosen[i], *frame, destinations[i].memory));
    if (!destinations[i].buffer) continue;
    const Tensor result = importer::as_tensor(results.back());
    const Tensor buffer = destinations[i].buffer(result.dtype(), result.extents());
    session::check_buffer(*chosen[i], result, buffer);
    if (result.data() != buffer.data()) copies.emplace_back(result, buffer);
    results.back() = buffer;
  }
  for (const auto& [result, buffer] : copies) state_->devices.copy(result, buffer);
  return results;
}

Explanation Session::explain(const Feeds& feeds) const {
  const session::ForkGuard::Entry entry(state_->fork_guard);
  session::Trace trace;
  state_->execute(feeds, &trace);
  // A node is lowered once for each variant of a loop's body, and a constant one for each segment that reads it.
  std::set<std::tuple<std::string, std::string, std::string>> seen;
  std::erase_if(trace.explanation.nodes, [&](const Explanation::Placement& placement) {
    return !seen.emplace(placement.node.op_type, placement.node.name, placement.device).second;
  });
  return std::move(trace.explanation);
}

std::vector<EngineTiming> Session::profile(const Feeds& feeds) const {
  const session::ForkGuard::Entry entry(state_->fork_guard);
  session::Trace trace{.measures = true};
  state_->execute(feeds, &trace);
  return std::move(trace.timings);
}

void Session::warm_up(const Feeds& feeds) const {
  constexpr int kCallsToSettle = 3;  // the last one captures the CUDA graphs
  const session::ForkGuard::Entry entry(state_->fork_guard);
  const Fit fit = state_->devices.builds_kernels() ? Fit::kExact : Fit::kAny;
  for (int call = 0; call < kCallsToSettle; ++call) state_->execute(feeds, nullptr, {fit});
}

void Session::trim() const {
  const session::ForkGuard::Entry entry(state_->fork_guard);
  const std::scoped_lock lock(state_->mutex);
  state_->plan->trim();
  for (const auto& [overridden, plan] : state_->overriding_plans) plan->trim();
  state_->devices.trim();
}

Counters Session::counters() const {
  const session::ForkGuard::Entry entry(state_->fork_guard);
  const ProviderCounters gpu = state_->devices.counters();
  return {.compiles = state_->dispatcher.compiles(),
          .specializations = state_->dispatcher.specializations(),
          .kernels_compiled = gpu.kernels_compiled,
          .cache_hits = gpu.cache_hits,
          .fallbacks = state_->partitioning.fallbacks(),
          .widenings = state_->dispatcher.widenings(),
          .device_bytes = gpu.device_bytes};
}

std::vector<std::string> supported_operators() {
  std::vector<std::string> names;
  for (const auto& [name, op] : importer::registry().operators()) names.push_back(name);
  return names;
}

Datum read_datum_proto(const std::filesystem::path& path, const PortInfo& port) {
  if (port.type.starts_with("optional(")) return importer::read_optional_file(path);
  if (port.type.starts_with("seq(")) return importer::read_sequence_file(path);
  return importer::read_tensor_file(path).second;
}

std::pair<std::string, Tensor> read_tensor_proto(const std::filesystem::path& path) {
  return importer::read_tensor_file(path);
}

void write_tensor_proto(const std::filesystem::path& path, const std::string& name, const Tensor& tensor) {
  importer::write_tensor_file(path, name, tensor);
}

}  // namespace glowplug
