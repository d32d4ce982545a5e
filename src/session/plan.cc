#include "session/plan.h"

#include <algorithm>
#include <array>

#include "core/hash.h"
#include "onnx/registry.h"

namespace glowplug::session {
namespace {

SizeHints hints_from(const importer::Type& type) {
  if (!type.shape) return nullptr;
  auto hints = std::make_shared<std::vector<SizeHint>>();
  for (const auto& axis : *type.shape) {
    SizeHint& hint = hints->emplace_back();
    if (const auto* size = std::get_if<int64_t>(&axis)) hint.fixed = *size;
    if (const auto* name = std::get_if<std::string>(&axis)) hint.identity = hash_bytes(name->data(), name->size());
  }
  return hints;
}

}  // namespace

std::shared_ptr<const Stage::Variants> Stage::snapshot() {
  const std::scoped_lock lock(mutex_);
  return variants_;
}

std::shared_ptr<const Variant> Stage::find(Frame& frame, Devices& devices, bool wide) {
  const auto variants = snapshot();
  std::array<std::pair<double, size_t>, kMostVariants> room;
  const auto by_ratio = std::span(room).first(variants->size());
  for (size_t i = 0; i < by_ratio.size(); ++i) by_ratio[i] = {(*variants)[i]->size_ratio(frame), i};
  std::ranges::sort(by_ratio);
  for (const auto& [ratio, index] : by_ratio) {
    const auto& variant = (*variants)[index];
    if (variant->is_narrowed && variant->widenings != widenings_) continue;  // it was being compiled meanwhile
    if (variant->is_wide != wide || !variant->preconditions.are_met(frame, devices)) continue;
    // Tactics round differently, so with those of other sizes a result would depend on which call came first.
    if (devices.options().deterministic && devices.builds_kernels() && variant->engine &&
        !std::ranges::equal(frame.symbols, variant->preconditions.assumptions.examples())) {
      continue;
    }
    variant->last_used.store(clock_.load(std::memory_order_relaxed), std::memory_order_relaxed);
    return variant;
  }
  return nullptr;
}

void Stage::add(std::shared_ptr<const Variant> variant) {
  const auto previous = snapshot();  // so that an engine is not destroyed under the lock
  const std::scoped_lock lock(mutex_);
  auto variants = std::make_shared<Variants>(*variants_);
  if (variants->size() == kMostVariants) {
    variants->erase(std::ranges::min_element(*variants, {}, [](const auto& each) { return each->last_used.load(); }));
  }
  variant->last_used = ++clock_;
  variants->push_back(std::move(variant));
  variants_ = std::move(variants);
}

Stage::Widened Stage::widened() const {
  const std::scoped_lock lock(mutex_);
  return {widened_, widenings_};
}

void Stage::widen(const ir::Origins& nodes) {
  const auto previous = snapshot();  // so that an engine is not destroyed under the lock
  const std::scoped_lock lock(mutex_);
  ir::merge_origins(widened_, nodes);
  ++widenings_;
  auto variants = std::make_shared<Variants>();
  std::ranges::copy_if(*variants_, std::back_inserter(*variants), &Variant::is_wide);
  variants_ = std::move(variants);
}

void Stage::trim() {
  const auto variants = snapshot();
  for (const auto& variant : *variants) {
    if (variant->engine) variant->engine->trim();
  }
}

int Stage::count_call(uint64_t size_class) {
  constexpr size_t kMostClasses = 4096;
  const std::scoped_lock lock(mutex_);
  if (calls_.size() == kMostClasses) calls_.clear();
  std::optional<int>& count = calls_.try_emplace(size_class, 0).first->second;
  return count ? ++*count : 0;
}

void Stage::stop_counting(uint64_t size_class) {
  const std::scoped_lock lock(mutex_);
  calls_[size_class] = std::nullopt;
}

Plan::Plan(const importer::Model& model, Partitioning& partitioning, const std::vector<ValueId>& overridden)
    : model_(model),
      partitioning_(partitioning),
      producers_(model.values.size()),
      declared_shapes_(model.values.size()),
      first_stages_(model.graph_count) {
  for (const importer::Value& value : model.values) is_constant_.push_back(value.stored.has_value());
  for (const ValueId id : overridden) is_constant_[id] = false;
  add_graph(model.graph);
}

void Plan::add_graph(const importer::Graph& graph) {
  for (const importer::Port& input : graph.inputs) declared_shapes_[input.id] = hints_from(input.type);
  Progress start{.graph = &graph};
  for (const importer::Node& node : graph.nodes) {
    for (const importer::Graph* body : node.subgraphs()) add_graph(*body);
    if (node.op->run || !std::ranges::all_of(node.reads(), [&](ValueId id) { return is_constant(id); })) {
      start.remaining.push_back(&node);
      continue;
    }
    for (const ValueId id : node.outputs) {
      if (id == kAbsent) continue;
      is_constant_[id] = true;
      producers_[id] = &node;
    }
  }
  first_stages_[graph.index] = std::make_shared<Stage>(std::move(start));
}

std::shared_ptr<Stage> Plan::stage(Progress progress) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(later_stages_, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Stage>& known = later_stages_[progress];
  std::shared_ptr<Stage> stage = known.lock();
  if (!stage) known = stage = std::make_shared<Stage>(std::move(progress));
  return stage;
}

ValueId Plan::place_for(const importer::Node& node, std::string_view label) {
  const std::scoped_lock lock(mutex_);
  const auto next = static_cast<ValueId>(model_.values.size() + places_.size());
  return places_.try_emplace({&node, std::string(label)}, next).first->second;
}

void Plan::trim() {
  for (const auto& stage : first_stages_) {
    if (stage) stage->trim();  // the graphs of unused nodes have none
  }
  const std::scoped_lock lock(mutex_);
  for (const auto& [progress, known] : later_stages_) {
    if (const auto stage = known.lock()) stage->trim();
  }
}

}  // namespace glowplug::session
