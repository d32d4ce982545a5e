#include <algorithm>

#include "core/error.h"
#include "ir/builder.h"
#include "ir/builder/checks.h"
#include "ir/progression.h"

namespace glowplug::ir {
namespace {

// Counts negative indices from the end. False if they are out of range, or of both signs.
bool place_in_range(Progression& indices, const Shape& shape, const Dim& extent, Assumptions& assumptions) {
  const Dim span = indices.axis == kNoAxis ? 0 : (shape[indices.axis] - 1) * indices.step;
  const auto lowest = [&] { return indices.step > 0 ? indices.start : indices.start + span; };
  const auto highest = [&] { return indices.step > 0 ? indices.start + span : indices.start; };
  if (assumptions.less(lowest(), 0)) indices.start = indices.start + extent;
  return !assumptions.less(lowest(), 0) && assumptions.less(highest(), extent) && !assumptions.less(extent, lowest());
}

// A Gather is a slice when each axis of the data follows its own axis of the result, or none.
Value gather_as_view(Builder& builder, Value data, const std::vector<Value>& indices, const Gather& how,
                     const Shape& shape) {
  std::vector<Progression> along;
  Shape distinct(shape.size(), 1);
  for (const auto& [source, which] : how.coordinates) {
    auto found = source == Coordinate::Source::kAxis ? Progression{0, 1, which} : progression_of(indices[which]);
    if (!found || (found->axis != kNoAxis && std::ranges::contains(along, found->axis, &Progression::axis)))
      return nullptr;
    if (found->axis != kNoAxis) distinct[found->axis] = shape[found->axis];
    along.push_back(std::move(*found));
  }
  for (int axis = 0; axis < data->rank(); ++axis) {
    Progression& taken = along[axis];
    const bool is_lookup = how.coordinates[axis].source == Coordinate::Source::kIndices;
    if (is_lookup && !place_in_range(taken, shape, data->shape[axis], builder.assumptions())) return nullptr;
    data = builder.slice_axis(data, axis, taken.start, taken.axis == kNoAxis ? 1 : shape[taken.axis], taken.step);
  }
  // Axes of size 1 stay where they are, so that most gathers need no transpose.
  std::vector<int> order = axis_range(0, data->rank());
  std::vector<int> moving = order;
  std::erase_if(moving, [&](int axis) { return along[axis].axis == kNoAxis; });
  std::vector<int> sorted = moving;
  std::ranges::sort(sorted, {}, [&](int axis) { return along[axis].axis; });
  for (size_t i = 0; i < moving.size(); ++i) order[moving[i]] = sorted[i];
  return builder.broadcast(builder.reshape(builder.transpose(data, order), distinct), shape);
}

void check_and_broadcast(Builder& builder, Value data, std::vector<Value>& indices,
                         const std::vector<Coordinate>& coordinates, const Shape& domain) {
  if (coordinates.size() != data->rank()) {
    fail(ErrorKind::kInvalidModel, "expected {} coordinates, got {}", data->rank(), coordinates.size());
  }
  for (int axis = 0; axis < data->rank(); ++axis) {
    const auto [source, which] = coordinates[axis];
    const bool is_axis = source == Coordinate::Source::kAxis;
    if (which < 0 || which >= (is_axis ? domain.size() : indices.size())) {
      fail(ErrorKind::kInternal, "the coordinate for axis {} has no source", axis);
    }
    if (is_axis && builder.assumptions().less(data->shape[axis], domain[which])) {
      fail_shapes(builder.assumptions(), "index with", data->shape, domain,
                  fmt::format("axis {} of the data is too short", axis));
    }
  }
  for (Value& tensor : indices) {
    if (tensor->dtype != DType::kInt32 && tensor->dtype != DType::kInt64) {
      fail(ErrorKind::kInvalidModel, "expected int32 or int64 indices, got {}", name_of(tensor->dtype));
    }
    tensor = builder.broadcast(tensor, domain);
  }
}

}  // namespace

Value Builder::gather(Value data, std::vector<Value> indices, Gather how, Shape shape) {
  check_and_broadcast(*this, data, indices, how.coordinates, shape);
  if (Value view = gather_as_view(*this, data, indices, how, shape)) return view;
  indices.insert(indices.begin(), data);
  return add(std::move(how), std::move(indices), data->dtype, std::move(shape));
}

Value Builder::scatter(Value data, Value updates, std::vector<Value> indices, Scatter how) {
  check_same_type("scatter", data, updates);
  check_type("a combining scatter", data->dtype, how.combine == Combine::kReplace || data->dtype != DType::kString);
  check_and_broadcast(*this, data, indices, how.coordinates, updates->shape);
  indices.insert(indices.begin(), {data, updates});
  return add(std::move(how), std::move(indices), data->dtype, data->shape);
}

}  // namespace glowplug::ir
