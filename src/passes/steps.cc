#include "passes/steps.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace glowplug::passes {
namespace {

using Kind = ir::Step::Kind;

bool computes_same(const ir::Step& a, const ir::Step& b) {
  if (a.kind != b.kind || a.dtype != b.dtype || a.op != b.op || a.arguments != b.arguments || a.node != b.node) {
    return false;
  }
  if (a.kind == Kind::kLiteral) return std::memcmp(a.literal.data(), b.literal.data(), a.literal.bytes()) == 0;
  return a.access == b.access;
}

}  // namespace

ir::Step load_step(DType dtype, ir::Access access) {
  return {.kind = Kind::kLoad, .dtype = dtype, .access = std::move(access)};
}

ir::Step literal_step(Tensor literal) {
  return {.kind = Kind::kLiteral, .dtype = literal.dtype(), .literal = std::move(literal)};
}

ir::Step index_step(Dim offset, Shape strides) {
  return {.kind = Kind::kIndex,
          .dtype = DType::kInt64,
          .access = {.offset = std::move(offset), .strides = std::move(strides)}};
}

ir::Step apply_step(ir::ElementOp op, DType dtype, std::vector<int> arguments) {
  return {.kind = Kind::kApply, .dtype = dtype, .arguments = std::move(arguments), .op = op};
}

ir::Step store_step(DType dtype, ir::Access access, int value) {
  return {.kind = Kind::kStore, .dtype = dtype, .arguments = {value}, .access = std::move(access)};
}

bool has_access(const ir::Step& step) { return step.reads() || step.writes() || step.kind == Kind::kIndex; }

int anchor_position(const ir::Region& region) {
  const auto anchor = std::ranges::find(region.steps, Kind::kAnchor, &ir::Step::kind);
  return anchor == region.steps.end() ? -1 : static_cast<int>(anchor - region.steps.begin());
}

int add_step(ir::Region& region, ir::Step step) {
  const int end = static_cast<int>(region.steps.size());
  for (int position = anchor_position(region) + 1; position < end; ++position) {
    if (computes_same(region.steps[position], step)) return position;
  }
  region.steps.push_back(std::move(step));
  return end;
}

int add_step(ir::Region& region, ir::Step step, std::span<const int> positions) {
  for (int& argument : step.arguments) argument = positions[argument];
  return add_step(region, std::move(step));
}

void add_origins(ir::Region& region, const ir::Origins& origins) {
  for (const auto& origin : origins) {
    if (!std::ranges::contains(region.origins, origin)) region.origins.push_back(origin);
  }
}

void drop_dead_steps(ir::Region& region) {
  std::vector<bool> live(region.steps.size());
  for (size_t i = live.size(); i-- > 0;) {
    if (region.steps[i].writes()) live[i] = true;
    if (!live[i]) continue;
    for (const int argument : region.steps[i].arguments) live[argument] = true;
  }
  std::vector<ir::Step> steps = std::exchange(region.steps, {});
  std::vector<int> positions(steps.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    if (live[i]) positions[i] = add_step(region, std::move(steps[i]), positions);
  }
}

}  // namespace glowplug::passes
