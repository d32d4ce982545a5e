#include "passes/pipeline.h"

#include "passes/fold_norms.h"
#include "passes/fuse.h"
#include "passes/layout.h"
#include "passes/narrow.h"
#include "passes/rewrites/rules.h"

namespace glowplug::passes {

ir::Schedule schedule(ir::Graph graph, Assumptions& assumptions, const ir::ScheduleRules& rules) {
  const Rule on_bytes = [&](Rewriter& rewriter, ir::Value node) {
    if (rules.multiplies_bytes(node)) return multiply_bytes(rewriter, node, rules.multiplies_float8);
    return rules.sums_bytes_as_floats ? sum_bytes_as_floats(rewriter, node) : nullptr;
  };
  if (rules.multiplies_bytes) graph = rewrite(graph, assumptions, {on_bytes});
  ir::Schedule scheduled = lay_out(std::move(graph), assumptions, rules);
  fuse(scheduled, rules);
  if (rules.narrow_to) narrow(scheduled, rules);
  if (rules.rounds_products) allow_rounding(scheduled, rules);
  if (rules.fold_norms) fold_norms(scheduled, assumptions, rules);
  return scheduled;
}

}  // namespace glowplug::passes
