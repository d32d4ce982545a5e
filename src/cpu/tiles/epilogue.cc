#include "cpu/tiles/epilogue.h"

#include <algorithm>
#include <cmath>

namespace glowplug::cpu {
namespace {

// One place is left for the partial sums of a long product.
constexpr size_t kMostAddends = std::tuple_size_v<decltype(Finish::addends)> - 1;

// The step that uses `value`, if exactly one does, once.
const ir::Step* only_user(const ir::Region& region, int value) {
  const ir::Step* user = nullptr;
  int64_t uses = 0;
  for (const ir::Step& step : region.steps) {
    const int64_t count = std::ranges::count(step.arguments, value);
    if (count > 0) user = &step;
    uses += count;
  }
  return uses == 1 ? user : nullptr;
}

bool take_bound(Epilogue::Leading& leading, ir::ElementOp op, const ir::Step& other) {
  if (other.kind != ir::Step::Kind::kLiteral || leading.high < kInfinity) return false;
  const auto bound = static_cast<float>(other.literal.float_at(0));
  if (std::isnan(bound)) return false;
  if (op == ir::ElementOp::kMax) leading.low = std::max(leading.low, bound);
  if (op == ir::ElementOp::kMin) leading.high = bound;
  return op == ir::ElementOp::kMax || op == ir::ElementOp::kMin;
}

// Takes the five steps of a HardSwish, if they alone use the last value.
void take_gate(Epilogue::Leading& leading, const ir::Region& region) {
  using enum ir::ElementOp;
  const int x = leading.last_step;
  const auto uses_x = [&](const ir::Step& step) { return std::ranges::contains(step.arguments, x); };
  if (std::ranges::count_if(region.steps, uses_x) != 2) return;
  const ir::Step* step = &*std::ranges::find_if(region.steps, uses_x);
  int value = x;
  std::vector<float> numbers;
  for (const ir::ElementOp op : {kMul, kAdd, kMax, kMin}) {
    if (step == nullptr || step->kind != ir::Step::Kind::kApply || step->op != op) return;
    const ir::Step& other = region.steps[step->arguments[step->arguments[0] == value ? 1 : 0]];
    if (other.kind != ir::Step::Kind::kLiteral) return;
    numbers.push_back(static_cast<float>(other.literal.float_at(0)));
    value = static_cast<int>(step - region.steps.data());
    step = only_user(region, value);
  }
  const bool multiplies_x =
      step != nullptr && step->kind == ir::Step::Kind::kApply && step->op == kMul && uses_x(*step);
  if (!multiplies_x || numbers[2] != 0 || numbers[3] != 1) return;
  leading.gate = {numbers[0], numbers[1]};
  leading.last_step = static_cast<int>(step - region.steps.data());
}

Epilogue::Leading leading_steps(const ir::Region& region, const Axes& row_axes, int column_axis,
                                std::span<const int64_t> symbols, bool finishes_integers) {
  Epilogue::Leading leading;
  const bool on_integers = finishes_integers && region.steps[0].dtype == DType::kInt32;
  if (region.steps[0].dtype != DType::kFloat32 && !on_integers) return leading;
  const Extents domain = evaluate(region.domain, symbols);
  const auto take_addend = [&](const ir::Step& load) {
    if (load.kind != ir::Step::Kind::kLoad || !load.lookups.empty() || leading.addends.size() == kMostAddends)
      return false;
    if (leading.low > -kInfinity || leading.high < kInfinity) return false;
    const Extents strides = evaluate(load.access.strides, symbols);
    const IndexSpace rows(domain, row_axes, {strides});
    if (strides[column_axis] != 1 || !rows.is_one_run()) return false;
    leading.addends.push_back({load.access.buffer, load.access.offset.evaluate(symbols), rows.step()});
    return true;
  };
  while (const ir::Step* step = only_user(region, leading.last_step)) {
    if (step->kind != ir::Step::Kind::kApply || step->arguments.size() != 2) break;
    const ir::Step& other = region.steps[step->arguments[step->arguments[0] == leading.last_step ? 1 : 0]];
    if (on_integers && step->op == ir::ElementOp::kSub) {
      if (step->arguments[0] != leading.last_step || leading.negated || !take_addend(other)) break;
      leading.negated = static_cast<int>(leading.addends.size()) - 1;
    } else if (step->op == ir::ElementOp::kAdd ? !take_addend(other)
                                               : on_integers || !take_bound(leading, step->op, other)) {
      break;
    }
    leading.last_step = static_cast<int>(step - region.steps.data());
  }
  if (!on_integers && leading.low == -kInfinity && leading.high == kInfinity) take_gate(leading, region);
  return leading;
}

bool only_stores(const ir::Region& region, int value) {
  const ir::Step* user = only_user(region, value);
  return user != nullptr && user->kind == ir::Step::Kind::kStore;
}

}  // namespace

Epilogue::Epilogue(const ir::Region& region, DType type, const Axes& row_axes, int column_axis, Planner& planner,
                   bool finishes_integers)
    : leading_(leading_steps(region, row_axes, column_axis, planner.symbols(), finishes_integers)),
      rest_({.steps = region.steps,
             .given = {leading_.last_step, type},
             .domain = evaluate(region.domain, planner.symbols()),
             .row_axes = row_axes,
             .column_axes = {column_axis}},
            planner),
      only_stores_(only_stores(region, leading_.last_step)) {}

Finish Epilogue::finish(const Worker& worker, const Block& block, Finish first) const {
  if (leading_.negated) first.negated = first.addend_count + *leading_.negated;
  for (const Leading::Addend& addend : leading_.addends) {
    const int64_t position = addend.offset + block.row * addend.row_stride + block.column;
    first.add({worker.buffers[addend.buffer] + position * kFloatBytes, addend.row_stride * kFloatBytes});
  }
  first.gate = leading_.gate;
  first.low = leading_.low;
  first.high = leading_.high;
  return first;
}

}  // namespace glowplug::cpu
