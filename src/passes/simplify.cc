#include "passes/pipeline.h"
#include "passes/rewrites/rules.h"

namespace glowplug::passes {

// Rules match the graph as the sweep found it, so one that needs another's result goes in a later sweep.
ir::Graph simplify(ir::Graph graph, Assumptions& assumptions) {
  graph = rewrite(
      graph, assumptions,
      {drop_identity, raise_gelu, raise_norm, expand_power, unflatten_transpose, join_rotation, repeat_channels});
  graph = rewrite(graph, assumptions, {attention_rule()});
  graph = rewrite(graph, assumptions, {sibling_products_rule(graph)});
  return rewrite(graph, assumptions, {unused_rows_rule(graph)});
}

}  // namespace glowplug::passes
