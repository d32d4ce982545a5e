#include "cpu/kernels/staging.h"

#include <algorithm>

namespace glowplug::cpu {
namespace {

ir::Access access_of(const Strided& tensor) { return {tensor.buffer, tensor.offset, to_shape(tensor.strides)}; }

Strided narrowed(Strided tensor, int axis, int64_t start, int64_t size) {
  tensor.offset += start * tensor.strides[axis];
  tensor.extents[axis] = size;
  return tensor;
}

ir::Step zero_step(DType type) {
  ir::Step step{.kind = ir::Step::Kind::kLiteral, .dtype = type, .literal = Tensor(type, {1})};
  step.literal.set_integer(0, 0);
  return step;
}

}  // namespace

Strided::Strided(const ir::Schedule& schedule, const ir::Operand& operand, std::span<const int64_t> symbols)
    : buffer(operand.access.buffer),
      dtype(schedule.buffers[buffer].dtype),
      offset(operand.access.offset.evaluate(symbols)),
      extents(evaluate(operand.shape, symbols)),
      strides(evaluate(operand.access.strides, symbols)) {}

bool Margins::are_empty() const {
  return std::ranges::count(before, 0) == std::ssize(before) && std::ranges::count(after, 0) == std::ssize(after);
}

Strided Staging::stage(const Strided& operand, DType type, int innermost, Planner& planner) {
  return operand.dtype == type ? operand : copy(operand, type, innermost, planner, {});
}

Strided Staging::copy(const Strided& operand, DType type, int innermost, Planner& planner, const Margins& margins) {
  const auto margin = [](const Extents& sizes, int axis) { return sizes.empty() ? 0 : sizes[axis]; };
  Strided copy = operand;
  for (int axis = 0; axis < operand.rank(); ++axis)
    copy.extents[axis] += margin(margins.before, axis) + margin(margins.after, axis);

  Axes order = other_axes(operand.rank(), {innermost});
  order.push_back(innermost);
  Strided rest = copy;  // what is still to be written
  int64_t size = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    const bool repeats = operand.strides[*axis] == 0 && copy.extents[*axis] == operand.extents[*axis] &&
                         (*axis != innermost || operand.extents[*axis] <= 1);
    if (repeats) rest.extents[*axis] = std::min<int64_t>(rest.extents[*axis], 1);
    rest.strides[*axis] = copy.strides[*axis] = repeats ? 0 : size;
    size *= rest.extents[*axis];
  }
  const auto bytes = static_cast<int64_t>(bytes_of(type));
  rest.buffer = copy.buffer = planner.shared_buffer();
  rest.dtype = copy.dtype = type;
  rest.offset = copy.offset = planner.reserve_shared(size * bytes) / bytes;

  for (int axis = 0; axis < operand.rank(); ++axis) {
    const int64_t before = margin(margins.before, axis);
    const int64_t after = margin(margins.after, axis);
    const int64_t inside = rest.extents[axis] - before - after;
    write(narrowed(rest, axis, 0, before), {zero_step(type)}, planner);
    write(narrowed(rest, axis, before + inside, after), {zero_step(type)}, planner);
    rest = narrowed(rest, axis, before, inside);
  }
  write(rest,
        {{.kind = ir::Step::Kind::kLoad, .dtype = operand.dtype, .access = access_of(operand)},
         {.kind = ir::Step::Kind::kApply, .dtype = type, .arguments = {0}, .op = ir::ElementOp::kCast}},
        planner);
  return copy;
}

void Staging::write(const Strided& target, std::vector<ir::Step> value_steps, Planner& planner) {
  if (element_count(target.extents) == 0) return;
  const int value = static_cast<int>(value_steps.size()) - 1;
  value_steps.push_back(
      {.kind = ir::Step::Kind::kStore, .dtype = target.dtype, .arguments = {value}, .access = access_of(target)});
  tasks_.push_back(std::make_unique<MapTask>(std::move(value_steps), target.extents, planner));
}

void Staging::run(const Context& context) const {
  for (const auto& task : tasks_) task->run(context);
}

}  // namespace glowplug::cpu
