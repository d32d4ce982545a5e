#include "passes/expression.h"

#include <algorithm>
#include <utility>

#include "passes/steps.h"
#include "passes/strided.h"

namespace glowplug::passes {
namespace {

using ir::ElementOp;
using Kind = ir::Step::Kind;

int add_integer(ir::Region& region, const Dim& value) {
  return add_step(region, index_step(value, Shape(region.domain.size())));
}

int add_position(ir::Region& region) {
  const Shape& shape = region.domain;
  return add_step(region, index_step(0, dense_strides(shape, row_major_order(static_cast<int>(shape.size())))));
}

int add_symbolic(ir::Region& region, const std::vector<Dim>& elements, DType dtype) {
  int result = add_integer(region, elements.empty() ? Dim(0) : elements[0]);
  for (int64_t i = 1; i < std::ssize(elements); ++i) {
    const int here =
        add_step(region, apply_step(ElementOp::kEqual, DType::kBool, {add_position(region), add_integer(region, i)}));
    result = add_step(region,
                      apply_step(ElementOp::kSelect, DType::kInt64, {here, add_integer(region, elements[i]), result}));
  }
  return dtype == DType::kInt64 ? result : add_step(region, apply_step(ElementOp::kCast, dtype, {result}));
}

int add_gather(ir::Region& region, const ir::Node& node, std::span<const Expression> operands) {
  std::vector<int> indices;
  for (const Expression& index : operands.subspan(1)) indices.push_back(index.splice_into(region));
  const Expression& data = operands[0];
  add_origins(region, data.region.origins);
  std::vector<int> positions;
  for (ir::Step step : data.region.steps) {
    for (int& argument : step.arguments) argument = positions[argument];
    if (step.kind == Kind::kLoad) {
      address_by(step, data.region.domain, node.as<ir::Gather>()->coordinates, indices, node.shape);
      step.node = &node;
    }
    positions.push_back(add_step(region, std::move(step)));
  }
  return positions[data.result];
}

bool is_cheap_op(ElementOp op) {
  switch (op) {
    case ElementOp::kCast:
    case ElementOp::kNeg:
    case ElementOp::kAbs:
    case ElementOp::kFloor:
    case ElementOp::kCeil:
    case ElementOp::kNot:
    case ElementOp::kAdd:
    case ElementOp::kSub:
    case ElementOp::kMul:
    case ElementOp::kMin:
    case ElementOp::kMax:
    case ElementOp::kAnd:
    case ElementOp::kOr:
    case ElementOp::kEqual:
    case ElementOp::kLess:
    case ElementOp::kLessEqual:
    case ElementOp::kSelect: return true;
    default: return false;
  }
}

}  // namespace

Expression Expression::load(const ir::Node& value, ir::Access access) {
  return {{.domain = value.shape, .steps = {load_step(value.dtype, std::move(access))}}};
}

Expression Expression::literal(const ir::Node& value, Tensor element) {
  return {{.domain = value.shape, .steps = {literal_step(std::move(element))}}};
}

Expression Expression::of(const ir::Node& node, std::span<const Expression> operands) {
  Expression expression{{.domain = node.shape}};
  ir::Region& region = expression.region;
  if (const auto* symbolic = node.as<ir::Symbolic>()) {
    expression.result = add_symbolic(region, symbolic->elements, node.dtype);
  } else if (node.is<ir::Iota>()) {
    expression.result = add_position(region);
  } else if (node.is<ir::Gather>()) {
    expression.result = add_gather(region, node, operands);
  } else {
    std::vector<int> arguments;
    for (const Expression& operand : operands) arguments.push_back(operand.splice_into(region));
    expression.result = add_step(region, apply_step(node.as<ir::Map>()->op, node.dtype, arguments));
  }
  add_origins(region, node.origins);
  return expression;
}

const ir::Access* Expression::location() const {
  const ir::Step& step = region.steps[result];
  return step.kind == Kind::kLoad && step.lookups.empty() ? &step.access : nullptr;
}

bool Expression::can_be_gathered() const {
  // The indices are checked by a load, so there must be one.
  return !region.buffers_read().empty() && std::ranges::none_of(region.steps, [](const ir::Step& step) {
    return step.kind == Kind::kIndex || !step.lookups.empty();
  });
}

bool Expression::is_cheap() const {
  constexpr size_t kMostSteps = 32;
  return region.steps.size() <= kMostSteps && std::ranges::all_of(region.steps, [](const ir::Step& step) {
           return step.kind != Kind::kApply || is_cheap_op(step.op);
         });
}

std::optional<Expression> Expression::through(const ir::Node& view) const {
  // Every index of a Gather must be checked, also those of the part that a Slice leaves out.
  const auto has_lookups = [](const ir::Step& step) { return !step.lookups.empty(); };
  if (view.is<ir::Slice>() && std::ranges::any_of(region.steps, has_lookups)) return {};
  Expression viewed = *this;
  viewed.region.domain = view.shape;
  for (ir::Step& step : viewed.region.steps) {
    if (!has_access(step)) continue;
    std::optional<ir::Access> access = through_view(step.access, view);
    if (!access) return {};
    step.access = std::move(*access);
  }
  return viewed;
}

Expression Expression::padded(const ir::Node& value, int axis, int64_t size) const {
  Expression wider{{.domain = value.shape}};
  ir::Region& target = wider.region;
  target.domain[axis] = size;
  Shape along_axis(value.rank());
  along_axis[axis] = 1;
  const int position = add_step(target, index_step(0, along_axis));
  const int last = add_integer(target, value.shape[axis] - 1);

  ir::Step read = load_step(value.dtype, *location());
  read.lookups = {{std::exchange(read.access.strides[axis], 0), value.shape[axis]}};
  read.arguments = {add_step(target, apply_step(ElementOp::kMin, DType::kInt64, {position, last}))};
  read.node = &value;
  const Tensor zero(value.dtype, {});
  zero.set_float(0, 0);
  const int inside = add_step(target, apply_step(ElementOp::kLessEqual, DType::kBool, {position, last}));
  wider.result = add_step(target, apply_step(ElementOp::kSelect, value.dtype,
                                             {inside, add_step(target, read), add_step(target, literal_step(zero))}));
  return wider;
}

bool Expression::extend(const Expression& next, int axis) {
  if (location() == nullptr || next.location() == nullptr) return false;
  ir::Access end = *location();
  end.offset = end.offset + end.strides[axis] * region.domain[axis];
  if (end != *next.location()) return false;
  region.domain[axis] = region.domain[axis] + next.region.domain[axis];
  return true;
}

int Expression::splice_into(ir::Region& target) const {
  std::vector<int> positions;
  for (const ir::Step& step : region.steps) positions.push_back(add_step(target, step, positions));
  add_origins(target, region.origins);
  return positions[result];
}

void address_by(ir::Step& step, const Shape& shape, std::span<const ir::Coordinate> coordinates,
                std::span<const int> indices, const Shape& domain) {
  const Shape strides = std::exchange(step.access.strides, Shape(domain.size()));
  for (size_t axis = 0; axis < coordinates.size(); ++axis) {
    const int which = coordinates[axis].which;
    if (coordinates[axis].source == ir::Coordinate::Source::kIndices) {
      step.lookups.push_back({strides[axis], shape[axis]});
      step.arguments.push_back(indices[which]);
    } else if (domain[which] != 1) {
      step.access.strides[which] = step.access.strides[which] + strides[axis];
    }
  }
}

}  // namespace glowplug::passes
