#pragma once

#include <functional>
#include <vector>

#include "ir/builder.h"

namespace glowplug::passes {

class Rewriter;

// Looks at a node of the old graph, and gives its replacement in the new one, or null.
using Rule = std::function<ir::Value(Rewriter&, ir::Value)>;

// Builds the graph anew in one sweep, in which the first rule that answers for a node wins. Constants are left alone.
ir::Graph rewrite(const ir::Graph& graph, Assumptions& assumptions, const std::vector<Rule>& rules);

// For each node, by id, how many operands and outputs it is.
std::vector<int> count_uses(const ir::Graph& graph);

// What a rule sees of a sweep.
class Rewriter {
 public:
  ir::Builder& builder() { return builder_; }
  // What a constant, or a node before the current one, has become.
  ir::Value operator[](ir::Value old) const { return replacements_[old->id]; }
  int uses(ir::Value old) const { return uses_[old->id]; }
  // New nodes take the origins of all that lies between `roots` and `leaves`, the nodes that the rule keeps.
  void absorb(std::vector<ir::Value> roots, const std::vector<ir::Value>& leaves);

 private:
  friend ir::Graph rewrite(const ir::Graph& graph, Assumptions& assumptions, const std::vector<Rule>& rules);
  Rewriter(const ir::Graph& graph, Assumptions& assumptions);
  ir::Value replace(ir::Value old, const std::vector<Rule>& rules);

  ir::Builder builder_;
  std::vector<int> uses_;
  std::vector<ir::Value> replacements_;
};

}  // namespace glowplug::passes
