#include "onnx/lowering.h"
#include "onnx/ops/families.h"

namespace glowplug::importer {
namespace {

using Source = ir::Coordinate::Source;

// One known index is a view, which costs no kernel and no bounds check.
void gather_slices(Lowering& c) {
  const Expr data = c.input(0);
  const Expr indices = c.input(1);
  const int axis = c.axis(data);
  if (const auto known = ir::known_elements(indices.value()); known && known->size() == 1) {
    const Dim index = c.assume.less(known->front(), 0) ? known->front() + data.size(axis) : known->front();
    if (!c.assume.less(index, 0) && c.assume.less(index, data.size(axis))) {
      return c.set(data.slice(axis, index, 1).regroup(axis, 1, indices.shape()));
    }
  }
  c.set(data.take(axis, indices));
}

struct Addressing {
  std::vector<ir::Coordinate> coordinates;
  std::vector<ir::Value> indices;
  Shape shape;  // of the result, or of the updates
};

// GatherElements and ScatterElements have an index for each element.
Addressing by_element(const Lowering& c) {
  const Expr data = c.input(0);
  const Expr indices = c.input(1, data.rank());
  for (int axis = 0; axis < data.rank(); ++axis) {
    require(axis == c.axis(data) || !c.assume.less(data.size(axis), indices.size(axis)),
            "the indices are larger than the data on axis {}", axis);
  }
  return {coordinates_along(c.axis(data), data.rank()), {indices.value()}, indices.shape()};
}

// GatherND and ScatterND have tuples of coordinates on the last axis of their indices.
Addressing by_tuple(const Lowering& c) {
  const Expr data = c.input(0);
  const Expr indices = c.input(1);
  const int64_t batch = c.node.get<int64_t>("batch_dims", 0);
  const int64_t length = c.assume.pin(indices.size(-1));
  const int leading = indices.rank() - 1;
  require(batch >= 0 && batch <= leading && batch + length <= data.rank(),
          "tuples of {} indices after {} batch axes do not suit data of rank {}", length, batch, data.rank());
  const int indexed = static_cast<int>(batch + length);

  Addressing tuples{.shape = joined(part_of(indices.shape(), 0, leading), part_of(data.shape(), indexed, data.rank()))};
  for (int axis = 0; axis < data.rank(); ++axis) {
    if (axis < batch) {
      c.expect_size("the size of a batch axis of the indices", indices.size(axis), data.size(axis));
      tuples.coordinates.push_back({Source::kAxis, axis});
    } else if (axis < indexed) {
      tuples.coordinates.push_back({Source::kIndices, static_cast<int>(axis - batch)});
      tuples.indices.push_back(
          indices.at(leading, axis - batch).along(0, static_cast<int>(tuples.shape.size())).value());
    } else {
      tuples.coordinates.push_back({Source::kAxis, leading + axis - indexed});
    }
  }
  return tuples;
}

void scatter(Lowering& c, const Addressing& where) {
  const Expr updates = c.input(2, static_cast<int>(where.shape.size()));
  for (int axis = 0; axis < updates.rank(); ++axis) {
    c.expect_size(fmt::format("the size of the updates on axis {}", axis), updates.size(axis), where.shape[axis]);
  }
  const std::string_view reduction = c.node.choice("reduction", {"none", "add", "mul", "min", "max"});
  const ir::Combine combine = reduction == "add"   ? ir::Combine::kSum
                              : reduction == "mul" ? ir::Combine::kProduct
                              : reduction == "min" ? ir::Combine::kMin
                              : reduction == "max" ? ir::Combine::kMax
                                                   : ir::Combine::kReplace;
  c.set(c.wrap(c.builder.scatter(c.input(0).value(), updates.value(), where.indices, {where.coordinates, combine})));
}

void gather(Lowering& c, const Addressing& where) {
  c.set(c.wrap(c.builder.gather(c.input(0).value(), where.indices, {where.coordinates}, where.shape)));
}

void tensor_scatter(Lowering& c) {
  const Expr cache = c.input(0);
  const Expr update = c.input(1, cache.rank());
  const int axis = c.axis(cache);
  require(axis > 0, "the axis cannot be the batch axis");
  Expr index = c.iota(update.size(axis)).along(axis, cache.rank());
  if (c.node.has_input(2)) index = index + c.input(2, 1).along(0, cache.rank());
  if (c.node.choice("mode", {"linear", "circular"}) == "circular") index = index % cache.size(axis);
  c.set(cache.put_along(axis, index, update));
}

}  // namespace

void add_indexing(Registry& registry) {
  registry.add("Gather", gather_slices);
  registry.add("GatherElements", [](Lowering& c) { gather(c, by_element(c)); });
  registry.add("GatherND", [](Lowering& c) { gather(c, by_tuple(c)); });
  registry.add("Scatter", [](Lowering& c) { scatter(c, by_element(c)); });
  registry.add("ScatterElements", [](Lowering& c) { scatter(c, by_element(c)); });
  registry.add("ScatterND", [](Lowering& c) { scatter(c, by_tuple(c)); });
  registry.add("TensorScatter", tensor_scatter);
}

}  // namespace glowplug::importer
