#pragma once

#include <map>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "onnx/lowering.h"
#include "session/binder.h"
#include "session/plan.h"

namespace glowplug::session {

// Lowers nodes into one graph for one provider. The first node that needs a kernel chooses the provider.
class Segment : private importer::Surroundings {
 public:
  using Placements = std::vector<Explanation::Placement>;
  using Origins = std::unordered_set<const ir::Origin*>;
  struct Partial {
    const importer::Node* node;
    ir::Value value;
  };

  // `too_few` have made a partition below min_subgraph_size.
  Segment(Plan& plan, const Progress& progress, Binder& binder, Devices& devices, const Origins& too_few);

  // False if the node is blocked, and has to wait for a later segment or run on the host.
  bool try_lower(const importer::Node& node);
  // Of a constant, of a value in the frame, or of a result of a node that has been lowered.
  ir::Value value_of(ValueId id);

  std::optional<Device> device() const { return device_; }
  // Whether it holds excluded nodes, on the GPU.
  bool is_unfused() const { return is_unfused_; }
  const Origins& nodes_with_kernels() const { return nodes_with_kernels_; }
  Placements& placements() { return placements_; }
  // What blocked nodes have computed so far, by its place in the frame.
  const std::map<ValueId, Partial>& kept() const { return kept_; }

 private:
  std::vector<Dim> elements(ir::Value value) override;
  ir::Value keep(const importer::Node& node, std::string_view label, ir::Value value) override;

  bool try_lower_operator(const importer::Node& node);
  bool try_inline_if(const importer::Node& node);
  std::vector<ir::Value> lower(const importer::Node& node);
  void lower_constant(ValueId id);
  void define(const importer::Node& node, const std::vector<ir::Value>& outputs, Explanation::Placement placement);
  std::optional<Explanation::Placement> place(const importer::Node& node, std::vector<ir::Value> results);
  std::optional<Partitioning::Exclusion> exclusion_of(const ir::Origin& node, const std::vector<ir::Value>& kernels);
  std::optional<std::string> refusal(Device device, const std::vector<ir::Value>& kernels);

  Plan& plan_;
  const Progress& progress_;
  Binder& binder_;
  Devices& devices_;
  const Origins& too_few_;
  std::optional<Device> device_;
  bool is_unfused_ = false;
  Origins nodes_with_kernels_;
  std::unordered_set<ValueId> pending_;
  std::unordered_map<ValueId, ir::Value> values_;
  std::unordered_set<ir::Value> placed_;
  std::map<ValueId, Partial> kept_;
  std::map<ValueId, Partial> offered_;  // by the node being lowered; kept if it is blocked
  int inlining_depth_ = 0;
  Placements placements_;
};

bool is_if(const importer::Node& node);

}  // namespace glowplug::session
