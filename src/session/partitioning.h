#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "onnx/model.h"
#include "provider/provider.h"
#include "session/options.h"

namespace glowplug::session {

// Which nodes of a model are kept out of the GPU's fused engines, and where they go. Thread-safe.
class Partitioning {
 public:
  struct Exclusion {
    Device device;  // on the GPU, the node is neither fused nor narrowed
    std::string reason;
  };

  Partitioning(const importer::Model& model, const Options& options);

  std::optional<Exclusion> exclusion_of(const ir::Origin& node) const;
  // Leaves the failure's nodes to the CPU from now on, with a warning.
  void exclude(const BuildFailure& failure);
  // Counts a node that runs on the CPU in a session on the GPU. Throws if the options forbid that.
  void fall_back(const ir::Origin& node, std::string_view reason);
  size_t fallbacks() const;

 private:
  void add_graph(const importer::Graph& graph, const ir::Origin* excluded_owner,
                 std::unordered_set<std::string>& node_names);

  const Options& options_;
  mutable std::mutex mutex_;
  std::unordered_map<const ir::Origin*, Exclusion> exclusions_;
  std::unordered_set<const ir::Origin*> fallbacks_;
};

}  // namespace glowplug::session
