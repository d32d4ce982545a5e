#pragma once

#include <gmock/gmock.h>

#include "passes/pipeline.h"
#include "unit/ir/fixture.h"

namespace glowplug::passes {

// What the schedules compute is tested on the providers; these tests are about their form.
struct ScheduleTest : ir::GraphTest {
  using Op = ir::ElementOp;
  using Role = ir::Buffer::Role;

  Dim rows = assumptions.new_size(6);
  ir::ScheduleRules rules;
  ir::Schedule made;

  // Schedules the graph, and gives the summary of each region.
  std::vector<std::string> kernels(std::vector<ir::Value> outputs) {
    made = schedule(std::move(builder).finish(std::move(outputs)), assumptions, rules);
    std::vector<std::string> summaries;
    for (const ir::Region& region : made.regions) summaries.push_back(region.summary());
    return summaries;
  }

  ir::Value dense(ir::Value x, int64_t columns) {
    return builder.product(x, weights({x->shape.back().constant(), columns}));
  }
  ir::Value convolve(ir::Value x, int64_t channels) {
    return builder.convolution(x, weights({channels, x->shape[1].constant(), 3, 3}), {{{1, 1}, {1, 1}, {1, 1}}, 1},
                               {x->shape[2], x->shape[3]});
  }

  const ir::Access& operand(int region, int which) const { return made.regions.at(region).operands.at(which).access; }
  const ir::Buffer& buffer(const ir::Access& access) const { return made.buffers.at(access.buffer); }
  std::vector<ir::Access> accesses(int region, ir::Step::Kind kind) const {
    std::vector<ir::Access> found;
    for (const ir::Step& step : made.regions.at(region).steps) {
      if (step.kind == kind) found.push_back(step.access);
    }
    return found;
  }
  std::vector<ir::Access> loads(int region) const { return accesses(region, ir::Step::Kind::kLoad); }
  std::vector<ir::Access> stores(int region) const { return accesses(region, ir::Step::Kind::kStore); }
};

}  // namespace glowplug::passes
