#include "passes/pipeline.h"

#include "passes/fold_norms.h"
#include "passes/fuse.h"
#include "passes/layout.h"
#include "passes/narrow.h"

namespace glowplug::passes {

ir::Schedule schedule(ir::Graph graph, Assumptions& assumptions, const ir::ScheduleRules& rules) {
  ir::Schedule scheduled = lay_out(std::move(graph), assumptions, rules);
  fuse(scheduled, rules);
  if (rules.narrow_to_fp16) narrow_to_fp16(scheduled);
  if (rules.narrow_to_fp16 && rules.fold_norms) fold_norms(scheduled, assumptions, rules);
  return scheduled;
}

}  // namespace glowplug::passes
