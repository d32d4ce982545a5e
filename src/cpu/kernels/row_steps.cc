#include "cpu/kernels/row_steps.h"

#include <algorithm>

#include "cpu/kernels/map.h"
#include "ir/row_axes.h"

namespace glowplug::cpu {
namespace {

// The order of the access that moves along the most axes.
Axes main_order(std::span<const ir::Step> steps, int rank, std::span<const int64_t> symbols) {
  const std::vector<Extents> strides = access_strides(steps, symbols);
  const auto fullest =
      std::ranges::min_element(strides, {}, [](const Extents& one) { return std::ranges::count(one, 0); });
  return fullest == strides.end() ? axis_range(0, rank) : in_memory_order(axis_range(0, rank), *fullest);
}

}  // namespace

RowSteps::RowSteps(const ir::Region& region, std::span<const int64_t> symbols)
    : region_(region),
      domain_(evaluate(region.domain, symbols)),
      anchor_(static_cast<int>(std::ranges::find(region.steps, ir::Step::Kind::kAnchor, &ir::Step::kind) -
                               region.steps.begin())),
      operand_(region.steps[anchor_].arguments[0]) {
  const Axes own = ir::row_axes(*region.anchor);
  Axes order = main_order(std::span(region.steps).first(anchor_), static_cast<int>(domain_.size()), symbols);
  if (region.anchor->is<ir::Reduce>()) put_gathered_axis_last(region, order);
  for (const int axis : order) {
    const bool is_kept = !std::ranges::contains(own, axis);
    (is_kept ? kept_ : along_).push_back(axis);
    is_kept ? inner_kept_.push_back(axis) : inner_kept_.clear();
  }
}

int64_t RowSteps::inner_kept_size() const { return IndexSpace(domain_, inner_kept_, {}).size(); }

Axes RowSteps::outer_axes() const {
  Axes axes(kept_.begin(), kept_.end() - std::ssize(inner_kept_));
  axes.append_range(along_);
  return axes;
}

ProgramSource RowSteps::before(DType type, Axes row_axes, Axes column_axes) const {
  return {.steps = std::span(region_.steps).first(anchor_),
          .wanted = {operand_, type},
          .domain = domain_,
          .row_axes = std::move(row_axes),
          .column_axes = std::move(column_axes)};
}

ProgramSource RowSteps::after(DType type, Axes row_axes, Axes column_axes) const {
  return {.steps = region_.steps,
          .first_store = anchor_,
          .given = {anchor_, type},
          .domain = domain_,
          .row_axes = std::move(row_axes),
          .column_axes = std::move(column_axes)};
}

}  // namespace glowplug::cpu
