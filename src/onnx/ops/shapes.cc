#include <algorithm>

#include "onnx/lowering.h"
#include "onnx/ops/families.h"

namespace glowplug::importer {
namespace {

void shape(Lowering& c) {
  const Expr x = c.input(0);
  const auto bound = [&](std::string_view name, int64_t fallback) {
    const int64_t axis = c.node.get(name, fallback);
    return static_cast<int>(std::clamp<int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank()));
  };
  const int start = bound("start", 0);
  c.set(c.integers(part_of(x.shape(), start, std::max(start, bound("end", x.rank())))));
}

void reshape(Lowering& c) {
  const Expr x = c.input(0);
  const Shape given = c.node.opset < 5 ? to_shape(c.node.get<Extents>("shape")) : c.sizes(1);
  const auto mismatch = [&] {
    const auto now = c.assume.examples();
    fail(ErrorKind::kInvalidArgument, "cannot reshape {} to {}", to_string(evaluate(x.shape(), now)),
         to_string(evaluate(given, now)));
  };
  Shape shape = given;
  std::optional<int> inferred;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    Dim& size = shape[axis];
    if (axis < x.rank() && size == x.size(axis)) continue;  // the same whether or not it is 0
    if (c.assume.less(size, 0)) {
      if (inferred || !c.assume.equal(size, -1)) mismatch();
      inferred = axis;
      size = 1;
    } else if (!c.node.flag("allowzero") && c.assume.equal(size, 0)) {
      if (axis >= x.rank()) mismatch();
      size = x.size(axis);
    }
  }
  if (inferred) {
    const Dim others = element_count(shape);
    shape[*inferred] = x.count().exact_div(others).value_or(floor_div(x.count(), others));
  }
  if (!c.assume.equal(element_count(shape), x.count())) mismatch();
  c.set(x.reshape(std::move(shape)));
}

void flatten(Lowering& c) {
  const Expr x = c.input(0);
  const int axis = c.node.get<int64_t>("axis") == x.rank() ? x.rank() : c.axis(x);
  c.set(x.reshape({element_count(part_of(x.shape(), 0, axis)), element_count(part_of(x.shape(), axis, x.rank()))}));
}

void squeeze(Lowering& c) {
  const Expr x = c.input(0);
  const Extents given = c.pinned("axes", 1).value_or(Extents{});
  std::vector<bool> is_named(x.rank());
  for (const int64_t axis : given) is_named[normalize_axis(axis, x.rank())] = true;
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (is_named[axis]) {
      c.expect_size(fmt::format("the size of axis {}", axis), x.size(axis), 1);
    } else if (!given.empty() || !c.assume.equal(x.size(axis), 1)) {
      shape.push_back(x.size(axis));
    }
  }
  c.set(x.reshape(std::move(shape)));
}

void unsqueeze(Lowering& c) {
  Shape shape = c.input(0).shape();
  const Extents given = c.pinned("axes", 1).value_or(Extents{});
  std::vector<int> axes = Lowering::axes(given, static_cast<int>(shape.size() + given.size()));
  std::ranges::sort(axes);
  for (const int axis : axes) shape.insert(shape.begin() + axis, 1);
  c.set(c.input(0).reshape(std::move(shape)));
}

void expand(Lowering& c) {
  const Expr x = c.input(0);
  c.set(x.broadcast(c.builder.common_shape(x.shape(), c.shape(1))));
}

void transpose(Lowering& c) {
  const Expr x = c.input(0);
  std::vector<int> order = axis_range(0, x.rank());
  std::ranges::reverse(order);
  if (c.node.has("perm")) order = Lowering::axes(c.node.get<Extents>("perm"), x.rank());
  require(order.size() == x.rank(), "perm has {} axes, but the input has {}", order.size(), x.rank());
  c.set(x.transpose(std::move(order)));
}

void depth_to_space(Lowering& c) {
  const Expr x = c.input(0, 4);
  const int64_t block = c.positive("blocksize");
  const Dim channels = floor_div(x.size(1), block * block);
  const Expr blocks = c.node.choice("mode", {"DCR", "CRD"}) == "DCR"
                          ? x.regroup(1, 1, {block, block, channels}).transpose({0, 3, 4, 1, 5, 2})
                          : x.regroup(1, 1, {channels, block, block}).transpose({0, 1, 4, 2, 5, 3});
  c.set(blocks.reshape({x.size(0), channels, x.size(2) * block, x.size(3) * block}));
}

void space_to_depth(Lowering& c) {
  const Expr x = c.input(0, 4);
  const int64_t block = c.positive("blocksize");
  const Dim height = floor_div(x.size(2), block);
  const Dim width = floor_div(x.size(3), block);
  const Expr blocks = x.regroup(2, 2, {height, block, width, block}).transpose({0, 3, 5, 1, 2, 4});
  c.set(blocks.regroup(1, 3, {x.size(1) * block * block}));
}

}  // namespace

void add_shapes(Registry& registry) {
  registry.add("Shape", shape);
  registry.add("Size", [](Lowering& c) { c.set(c.integer(c.input(0).count())); });
  registry.add("Reshape", reshape);
  registry.add("Flatten", flatten);
  registry.add("Squeeze", squeeze);
  registry.add("Unsqueeze", unsqueeze);
  registry.add("Expand", expand);
  registry.add("Transpose", transpose);
  registry.add("DepthToSpace", depth_to_space);
  registry.add("SpaceToDepth", space_to_depth);
}

}  // namespace glowplug::importer
