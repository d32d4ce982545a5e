#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "session/partitioning.h"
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
class Stage : public std::enable_shared_from_this<Stage> {
 public:
  using Variants = std::vector<std::shared_ptr<const Variant>>;
  static constexpr size_t kMostVariants = 32;

  explicit Stage(Progress progress) : progress(std::move(progress)) {}

  const Progress progress;
  std::mutex compiling;
  std::atomic<bool> has_overflowed = false;  // so nothing in it is narrowed any more

  // The nodes that have overflowed, and how often that has happened.
  struct Widened {
    ir::Origins nodes;
    int count = 0;
  };
  Widened widened() const;
  // Retires the variants in which these nodes may be narrow.
  void widen(const ir::Origins& nodes);

  // Of the variants that can serve the call, the nearest in size, with its symbols left in the frame; or null.
  std::shared_ptr<const Variant> find(Frame& frame, Devices& devices, bool wide);
  // Drops the least recently used variant if there are too many.
  void add(std::shared_ptr<const Variant> variant);
  size_t size() { return snapshot()->size(); }
  void trim();

  // How many calls of this class there have been, or 0 once they are no longer counted.
  int count_call(uint64_t size_class);
  void stop_counting(uint64_t size_class);

 private:
  std::shared_ptr<const Variants> snapshot();

  mutable std::mutex mutex_;
  ir::Origins widened_;
  std::atomic<int> widenings_ = 0;
  std::shared_ptr<const Variants> variants_ = std::make_shared<Variants>();
  std::atomic<uint64_t> clock_ = 0;
  std::unordered_map<uint64_t, std::optional<int>> calls_;
};

// The stages of a model, for one choice of the initializers that calls override.
class Plan : public std::enable_shared_from_this<Plan> {
 public:
  Plan(const importer::Model& model, Partitioning& partitioning, const std::vector<ValueId>& overridden);

  const importer::Model& model() const { return model_; }
  Partitioning& partitioning() const { return partitioning_; }
  // Follows from the weights alone. Such a value is never passed between segments: each lowers it for itself.
  bool is_constant(ValueId id) const { return id < is_constant_.size() && is_constant_[id]; }
  const importer::Node* producer(ValueId constant) const { return producers_[constant]; }  // null if it is stored
  // What the model declares of the input's shape.
  const SizeHints& declared_shape(ValueId input) const { return declared_shapes_[input]; }

  Stage& first_stage(const importer::Graph& graph) const { return *first_stages_[graph.index]; }
  std::shared_ptr<Stage> stage(Progress progress);
  // A place in the frame for a node's partial work.
  ValueId place_for(const importer::Node& node, std::string_view label);
  // Frees the idle working memory of every engine.
  void trim();

 private:
  void add_graph(const importer::Graph& graph);

  const importer::Model& model_;
  Partitioning& partitioning_;
  std::vector<bool> is_constant_;
  std::vector<const importer::Node*> producers_;
  std::vector<SizeHints> declared_shapes_;
  std::vector<std::shared_ptr<Stage>> first_stages_;

  std::mutex mutex_;
  std::map<Progress, std::weak_ptr<Stage>> later_stages_;  // owned by the variants that lead to them
  std::map<std::pair<const importer::Node*, std::string>, ValueId> places_;
};

}  // namespace glowplug::session
