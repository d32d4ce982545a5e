#include "session/dispatcher.h"

#include <bit>

#include "core/hash.h"
#include "core/log.h"
#include "onnx/file_bytes.h"
#include "session/binder.h"
#include "session/compiler.h"

namespace glowplug::session {
namespace {

constexpr double kFarRatio = 2;
// Half of a stage's room, so that variants which are only faster do not push out those that are needed.
constexpr size_t kMostWhenSpecializing = Stage::kMostVariants / 2;

// Tactics on the CPU hardly depend on the first sizes.
bool could_fit_better(const Variant& variant, Stage& stage, Frame& frame, bool exactly) {
  if (!variant.engine || variant.device != Device::kGpu) return false;
  const double ratio = variant.size_ratio(frame);
  return (exactly ? ratio > 1 : ratio >= kFarRatio) && stage.size() < kMostWhenSpecializing;
}

// Calls of one class are near each other.
uint64_t size_class(const Variant& variant, Frame& frame) {
  uint64_t hash = std::bit_cast<uintptr_t>(&variant);
  for (const Variant::InputSize& input : variant.input_sizes) {
    hash =
        hash_combine(hash, std::bit_width(static_cast<uint64_t>(std::get<Tensor>(frame[input.id].live.datum).size())));
  }
  return hash;
}

// All that compiling can see of a call, to outlive it. Tensors whose elements it never reads keep only their shapes.
std::shared_ptr<Frame> outline_of(Frame& frame, Devices& devices) {
  auto outline = std::make_shared<Frame>();
  for (const ValueId id : frame.used()) {
    Datum& datum = ((*outline)[id] = frame[id]).live.datum;
    if (auto* tensor = std::get_if<Tensor>(&datum)) {
      *tensor = may_be_read(*tensor) ? devices.copy_to_host(*tensor)
                                     : Tensor(tensor->dtype(), tensor->extents(), nullptr, nullptr);
    } else if (auto* sequence = std::get_if<Sequence>(&datum)) {
      sequence->clear();
    }
  }
  return outline;
}

void tune_engine(const Plan& plan, const Engine& engine, const std::stop_token& stop) {
  try {
    for (const auto& file : plan.model().files) file->check_unchanged();
    engine.tune(stop);
  } catch (const std::exception& error) {
    log(LogLevel::kWarning, fmt::format("keeping the present kernels, as they cannot be tuned: {}", error.what()));
  }
}

}  // namespace

std::shared_ptr<const Variant> Dispatcher::select(Plan& plan, Stage& stage, Frame& frame, Purpose::Fit fit, bool wide) {
  auto variant = find_or_compile(plan, stage, frame, fit, wide);
  if (!variant->engine || variant->device != Device::kGpu) return variant;
  if (fit == Purpose::Fit::kExact) {
    tune_engine(plan, *variant->engine, {});
  } else {
    tune_if_busy(plan, variant);
  }
  return variant;
}

void Dispatcher::tune_if_busy(Plan& plan, const std::shared_ptr<const Variant>& variant) {
  // Tuning costs a minute or more of processor time, which a short script would never earn back.
  constexpr int kBusyCalls = 1000;
  if (variant->calls > kBusyCalls || ++variant->calls < kBusyCalls) return;
  const auto job = [plan = plan.shared_from_this(), variant](const std::stop_token& stop) {
    tune_engine(*plan, *variant->engine, stop);
  };
  variant->calls = background_.try_start(job) ? kBusyCalls + 1 : 0;
}

std::shared_ptr<const Variant> Dispatcher::find_or_compile(Plan& plan, Stage& stage, Frame& frame, Purpose::Fit fit,
                                                           bool wide) {
  // In a loop's body, sizes may differ at every turn.
  const bool exactly = fit == Purpose::Fit::kExact && stage.progress.graph == &plan.model().graph;
  const auto find = [&]() -> std::shared_ptr<const Variant> {
    auto variant = stage.find(frame, devices_, wide);
    if (!variant || !could_fit_better(*variant, stage, frame, exactly)) return variant;
    if (fit != Purpose::Fit::kAny) return nullptr;
    specialize_if_recurring(plan, stage, frame, variant);
    return variant;
  };
  if (auto variant = find()) return variant;
  const std::scoped_lock lock(stage.compiling);
  if (auto variant = find()) return variant;  // another call has just compiled it
  auto variant = compile(plan, stage, frame, wide);
  const auto examples = variant->preconditions.assumptions.examples();
  frame.symbols.assign(examples.begin(), examples.end());
  stage.add(variant);
  ++compiles_;
  return variant;
}

std::shared_ptr<const Variant> Dispatcher::compile(Plan& plan, Stage& stage, Frame& frame, bool wide) {
  for (ir::Origins unbuilt;;) {
    try {
      return compile_variant(plan, stage, frame, devices_, wide);
    } catch (const BuildFailure& failure) {
      const size_t known = unbuilt.size();
      ir::merge_origins(unbuilt, failure.origins);
      if (failure.origins.empty()) throw;
      if (unbuilt.size() == known || devices_.options().strict || devices_.options().gpu_build_only) {
        throw failure.within(failure.origins.back()->describe());
      }
      plan.partitioning().exclude(failure);
    }
  }
}

void Dispatcher::specialize_if_recurring(Plan& plan, Stage& stage, Frame& frame,
                                         const std::shared_ptr<const Variant>& nearest) {
  constexpr int kRecurringCalls = 3;
  // Other tactics may need the weights in another form, and a session that fits its limit must go on fitting.
  if (devices_.options().gpu_mem_limit != 0 || devices_.options().gpu_build_only || !devices_.builds_kernels()) return;
  const uint64_t key = size_class(*nearest, frame);
  if (stage.count_call(key) < kRecurringCalls || background_.is_busy()) return;

  const auto job = [this, plan = plan.shared_from_this(), stage = stage.shared_from_this(), nearest,
                    outline = outline_of(frame, devices_)](const std::stop_token&) {
    try {
      const auto variant = compile_variant(*plan, *stage, *outline, devices_, nearest->is_wide);
      if (variant->engine) variant->engine->prepare(variant->preconditions.assumptions.examples());
      stage->add(variant);
      nearest->engine->trim();  // its arenas may have grown for sizes that it no longer serves
      ++specializations_;
    } catch (const std::exception& error) {
      log(LogLevel::kWarning, fmt::format("keeping the present kernels for a recurring shape: {}", error.what()));
    }
  };
  if (background_.try_start(job)) stage.stop_counting(key);
}

bool Dispatcher::widen(Stage& stage, const Variant& variant, const Overflow& overflow) {
  constexpr int kMostWidenings = 6;  // each costs a compile
  if (devices_.options().deterministic) {
    ++widenings_;
    return false;
  }
  const std::scoped_lock lock(stage.compiling);
  if (variant.widenings != stage.widened().count) return true;  // another call has been here first
  ++widenings_;
  // Without NVRTC there are only the kernels of a compiled model, whose wide ones are for whole segments.
  stage.has_overflowed =
      overflow.origins.empty() || variant.widenings + 1 == kMostWidenings || !devices_.builds_kernels();
  stage.widen(overflow.origins);
  const std::string where = overflow.origins.empty() ? "a value" : overflow.origins.back()->describe();
  const char* what = stage.has_overflowed ? "its part of the model" : "its kernel";
  log(LogLevel::kWarning, fmt::format("{} does not fit 16 bits, so {} runs in fp32 from now on", where, what));
  return true;
}

}  // namespace glowplug::session
