#include "ir/schedule.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace glowplug::ir {
namespace {

void add_once(std::vector<int>& buffers, int buffer) {
  if (!std::ranges::contains(buffers, buffer)) buffers.push_back(buffer);
}

std::string describe(const Access& access) {
  const std::string position = fmt::format("{}+{}", access.offset.to_string(), glowplug::to_string(access.strides));
  return access.buffer < 0 ? position : fmt::format("b{}@{}", access.buffer, position);
}

std::string describe(const Step& step) {
  switch (step.kind) {
    case Step::Kind::kLoad: return "load " + describe(step.access);
    case Step::Kind::kLiteral:
      return step.dtype == DType::kString ? "literal" : fmt::format("literal {}", step.literal.float_at(0));
    case Step::Kind::kIndex: return "index " + describe(step.access);
    case Step::Kind::kApply: return std::string(name_of(step.op));
    case Step::Kind::kAnchor: return "anchor";
    case Step::Kind::kStore: return "store " + describe(step.access);
    case Step::Kind::kStoreMoments: return "store moments " + describe(step.access);
    case Step::Kind::kMean: return "mean " + describe(step.access);
    case Step::Kind::kInverseDeviation: return "inverse deviation " + describe(step.access);
  }
  return {};
}

}  // namespace

std::vector<Run> runs_from_innermost(const Shape& strides, const Shape& shape) {
  std::vector<Run> runs;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    if (!runs.empty() && strides[axis] == runs.back().stride * runs.back().size) {
      runs.back().size = runs.back().size * shape[axis];
    } else {
      runs.push_back({shape[axis], strides[axis]});
    }
  }
  return runs;
}

bool Operand::is_fixed(int batch_axes) const {
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    const bool repeats = axis < batch_axes && access.strides[axis] == 0;
    if (!repeats && !(shape[axis].is_constant() && access.strides[axis].is_constant())) return false;
  }
  return access.offset.is_constant();
}

std::vector<int> Region::buffers_read() const {
  std::vector<int> buffers;
  for (const Operand& operand : operands) add_once(buffers, operand.access.buffer);
  for (const Step& step : steps) {
    if (step.reads()) add_once(buffers, step.access.buffer);
  }
  return buffers;
}

std::vector<int> Region::buffers_written() const {
  std::vector<int> buffers;
  for (const Step& step : steps) {
    if (step.writes()) add_once(buffers, step.access.buffer);
  }
  return buffers;
}

std::string Region::summary() const {
  std::vector<std::string_view> parts;
  for (const Step& step : steps) {
    if (step.kind == Step::Kind::kApply) parts.push_back(name_of(step.op));
    if (step.kind == Step::Kind::kAnchor) parts.push_back(name_of(anchor->primitive));
    if (step.kind == Step::Kind::kInverseDeviation) parts.push_back(name_of(step.node->primitive));
    if (step.kind == Step::Kind::kStoreMoments) parts.emplace_back("moments");
    if (!step.lookups.empty()) parts.emplace_back(step.kind == Step::Kind::kLoad ? "gather" : "scatter");
  }
  return parts.empty() ? "copy" : fmt::format("{}", fmt::join(parts, "+"));
}

std::string to_string(const Schedule& schedule) {
  std::string text;
  for (const Region& region : schedule.regions) {
    text += fmt::format("{} over {}\n", region.summary(), glowplug::to_string(region.domain));
    for (const Operand& operand : region.operands) {
      text += fmt::format("  operand {} {}\n", describe(operand.access), glowplug::to_string(operand.shape));
    }
    for (size_t i = 0; i < region.steps.size(); ++i) {
      const Step& step = region.steps[i];
      text += fmt::format("  %{}: {} = {} {}\n", i, name_of(step.dtype), describe(step), step.arguments);
    }
  }
  return text;
}

}  // namespace glowplug::ir
