#include "ir/progression.h"

#include <algorithm>
#include <utility>

#include "ir/builder.h"

namespace glowplug::ir {
namespace {

std::optional<int> only_long_axis(const Shape& shape) {
  const auto is_long = [](const Dim& size) { return size != 1; };
  if (std::ranges::count_if(shape, is_long) != 1) return {};
  return std::ranges::find_if(shape, is_long) - shape.begin();
}

std::optional<Progression> progression_in(const std::vector<Dim>& elements, const Shape& shape) {
  if (elements.size() == 1) return Progression{elements[0]};
  const auto axis = only_long_axis(shape);
  if (!axis || elements.empty()) return {};
  const Dim step = elements[1] - elements[0];
  const auto breaks = [&](const Dim& a, const Dim& b) { return b - a != step; };
  if (!step.is_constant() || std::ranges::adjacent_find(elements, breaks) != elements.end()) return {};
  if (step == 0) return Progression{elements[0]};
  // A wider step could wrap back into range.
  return std::in_range<int32_t>(step.constant()) ? std::optional(Progression{elements[0], step.constant(), *axis})
                                                 : std::nullopt;
}

// An Iota plus a known number, which is how a range with a start is written.
std::optional<Progression> shifted(Value sum) {
  if (sum->as<Map>()->op != ElementOp::kAdd) return {};
  for (const int which : {0, 1}) {
    if (!sum->operands[which]->is<Iota>()) continue;
    const auto start = known_elements(without_broadcast(sum->operands[1 - which]));
    if (start && start->size() == 1) return Progression{start->front(), 1, 0};
  }
  return {};
}

}  // namespace

std::optional<Progression> progression_of(Value value) {
  value = without_broadcast(value);
  if (value->is<Iota>()) return Progression{0, 1, 0};
  if (const auto elements = known_elements(value)) return progression_in(*elements, value->shape);
  const auto axis = only_long_axis(value->shape);
  if (axis && value->dtype == DType::kInt64 && value->is<Map>()) return shifted(value);
  if (!axis || !value->is<Reshape, Slice>()) return {};
  const auto source_axis = only_long_axis(value->operands[0]->shape);
  auto source = source_axis ? progression_of(value->operands[0]) : std::nullopt;
  if (!source || source->axis == kNoAxis) return source;
  const auto* slice = value->as<Slice>();
  if (slice == nullptr) return Progression{source->start, source->step, *axis};
  if (axis != source_axis || slice->steps[*axis] != 1) return {};
  return Progression{source->start + slice->starts[*axis] * source->step, source->step, *axis};
}

}  // namespace glowplug::ir
