#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "session/variant.h"

namespace glowplug::session {

// How far a graph has got.
struct Progress {
  const importer::Graph* graph = nullptr;
  std::vector<const importer::Node*> remaining;
  std::map<ValueId, const importer::Node*> kept;  // results of the remaining nodes' partial work

  auto operator<=>(const Progress&) const = default;
};

// A point between two segments, with the variants that have been compiled for going on from it.
class Stage {
 public:
  using Variants = std::vector<std::shared_ptr<const Variant>>;

  explicit Stage(Progress progress) : progress(std::move(progress)) {}

  const Progress progress;
  std::mutex compiling;
  std::atomic<bool> has_overflowed = false;  // so it is no longer narrowed to fp16

  // The first variant that suits the call, with its symbols left in the frame, or null.
  std::shared_ptr<const Variant> find(Frame& frame, Devices& devices);
  // Drops the least recently used variant if there are too many.
  void add(std::shared_ptr<const Variant> variant);
  void clear();

 private:
  std::shared_ptr<const Variants> snapshot();

  std::mutex mutex_;
  std::shared_ptr<const Variants> variants_ = std::make_shared<Variants>();
  std::atomic<uint64_t> clock_ = 0;
};

// The stages of a model, for one choice of the initializers that calls override.
class Plan {
 public:
  Plan(const importer::Model& model, const std::vector<ValueId>& overridden);

  const importer::Model& model() const { return model_; }
  // Follows from the weights alone. Such a value is never passed between segments: each lowers it for itself.
  bool is_constant(ValueId id) const { return id < is_constant_.size() && is_constant_[id]; }
  const importer::Node* producer(ValueId constant) const { return producers_[constant]; }  // null if it is stored
  // What the model declares of the input's shape.
  const SizeHints& declared_shape(ValueId input) const { return declared_shapes_[input]; }

  Stage& first_stage(const importer::Graph& graph) const { return *first_stages_[graph.index]; }
  std::shared_ptr<Stage> stage(Progress progress);
  // A place in the frame for a node's partial work.
  ValueId place_for(const importer::Node& node, std::string_view label);

 private:
  void add_graph(const importer::Graph& graph);

  const importer::Model& model_;
  std::vector<bool> is_constant_;
  std::vector<const importer::Node*> producers_;
  std::vector<SizeHints> declared_shapes_;
  std::vector<std::unique_ptr<Stage>> first_stages_;

  std::mutex mutex_;
  std::map<Progress, std::weak_ptr<Stage>> later_stages_;  // owned by the variants that lead to them
  std::map<std::pair<const importer::Node*, std::string>, ValueId> places_;
};

}  // namespace glowplug::session
