#include <algorithm>

#include "onnx/lowering.h"
#include "onnx/ops/families.h"

namespace glowplug::importer {
namespace {

// Far beyond any size, yet safe to add one to.
constexpr int64_t kFar = int64_t{1} << 56;

// Counts a negative position from the end, and clamps it.
Dim position(Assumptions& assume, const Dim& given, const Dim& size, const Dim& low, const Dim& high) {
  if (assume.less(kFar, given)) return high;
  if (assume.less(given, -kFar)) return low;
  const Dim absolute = assume.less(given, 0) ? given + size : given;
  if (assume.less(absolute, low)) return low;
  return assume.less(high, absolute) ? high : absolute;
}

Expr slice_axis(Assumptions& assume, const Expr& x, int axis, const Dim& start, const Dim& end, int64_t step) {
  require(step != 0, "a step is 0");
  step = std::clamp(step, -kFar, kFar);
  const Dim& size = x.size(axis);
  if (step < 0 && assume.equal(size, 0)) return x;
  const Dim high = step > 0 ? size : size - 1;
  const Dim first = position(assume, start, size, 0, high);
  const Dim last = position(assume, end, size, step > 0 ? 0 : -1, high);
  const Dim span = step > 0 ? last - first : first - last;
  if (assume.less(span, 0)) return x.slice(axis, 0, 0);
  return x.slice(axis, first, ceil_div(span, std::abs(step)), step);
}

// The axes that an operator is told to work on, or else the first `count`.
std::vector<int> chosen_axes(const std::optional<Extents>& given, int count, int rank) {
  require(given || count <= rank, "it is given {} axes, but the input has {}", count, rank);
  std::vector<int> axes = given ? Lowering::axes(*given, rank) : axis_range(0, count);
  require(axes.size() == count, "it has {} axes, expected {}", axes.size(), count);
  return axes;
}

void slice(Lowering& c) {
  Expr x = c.input(0);
  const Shape starts = c.sizes("starts", 1).value_or(Shape{});
  const Shape ends = c.sizes("ends", 2).value_or(Shape{});
  const Extents steps = c.pinned("steps", 4).value_or(Extents(starts.size(), 1));
  require(ends.size() == starts.size() && steps.size() == starts.size(), "it has {} starts, {} ends and {} steps",
          starts.size(), ends.size(), steps.size());
  const std::vector<int> axes = chosen_axes(c.pinned("axes", 3), static_cast<int>(starts.size()), x.rank());
  for (size_t i = 0; i < axes.size(); ++i) x = slice_axis(c.assume, x, axes[i], starts[i], ends[i], steps[i]);
  c.set(x);
}

void split(Lowering& c) {
  const Expr x = c.input(0);
  const int axis = normalize_axis(c.node.get<int64_t>("axis", 0), x.rank());
  const int64_t count = std::ssize(c.node.outputs);
  require(c.node.get("num_outputs", count) == count, "num_outputs differs from its {} outputs", count);
  Shape sizes = c.sizes("split", 1).value_or(Shape{});
  if (sizes.empty()) {
    sizes.assign(count, x.size(axis).exact_div(count).value_or(ceil_div(x.size(axis), count)));
    if (c.node.has("num_outputs")) sizes.back() = x.size(axis) - sizes.front() * (count - 1);
  }
  require(sizes.size() == count, "it has {} sizes for {} outputs", sizes.size(), count);
  Dim total = 0;
  for (const Dim& size : sizes) {
    c.expect_not_negative("the size of a part", size);
    total = total + size;
  }
  c.expect_size("the sum of the parts", total, x.size(axis));
  Dim start = 0;
  for (size_t i = 0; i < sizes.size(); ++i) {
    c.set(i, x.slice(axis, start, sizes[i]));
    start = start + sizes[i];
  }
}

// Before opset 6 there is one count and its axis, and both are floats.
Shape tile_repeats(Lowering& c) {
  if (c.node.opset >= 6) return c.shape(1);
  const std::vector<Dim> given =
      c.read("count and axis", stack({c.input(1).scalar(), c.input(2).scalar()}, 0).cast(DType::kInt64));
  Shape repeats(c.input(0).rank(), 1);
  repeats[normalize_axis(c.assume.pin(given[1]), c.input(0).rank())] = given[0];
  return repeats;
}

void tile(Lowering& c) {
  Expr x = c.input(0);
  const Shape repeats = tile_repeats(c);
  require(repeats.size() == x.rank(), "it has {} repeats for {} axes", repeats.size(), x.rank());
  Shape single;
  Shape repeated;
  Shape result;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] != 1) {
      single.emplace_back(1);
      repeated.push_back(repeats[axis]);
    }
    single.push_back(x.size(axis));
    repeated.push_back(x.size(axis));
    result.push_back(repeats[axis] * x.size(axis));
  }
  c.set(x.reshape(single).broadcast(repeated).reshape(result));
}

// Pads with the axis's own elements, after any cropping.
Expr pad_from_inside(Lowering& c, Expr x, int axis, Dim before, Dim after, std::string_view mode) {
  for (Dim* width : {&before, &after}) {
    if (!c.assume.less(*width, 0)) continue;
    c.expect_not_negative("the size after cropping", x.size(axis) + *width);
    x = x.slice(axis, width == &before ? 0 - before : 0, x.size(axis) + *width);
    *width = 0;
  }
  if (before == 0 && after == 0) return x;
  const Dim size = x.size(axis);
  const Expr index = c.iota(before + size + after) - before;
  if (mode == "edge") return x.take(axis, clamp(index, 0, size - 1));
  if (mode == "wrap") return x.take(axis, index % size);
  const Dim period = 2 * (size - 1);
  return x.take(axis, minimum(index % period, period - index % period));
}

void pad(Lowering& c) {
  Expr x = c.input(0);
  const Shape pads = c.sizes(c.node.opset < 2 ? "paddings" : "pads", 1).value_or(Shape{});
  const auto given_axes = c.pinned("axes", 3);
  const int count = given_axes ? static_cast<int>(given_axes->size()) : x.rank();
  require(pads.size() == 2 * static_cast<size_t>(count), "it has {} pads for {} axes", pads.size(), count);
  const std::vector<int> axes = chosen_axes(given_axes, count, x.rank());
  const std::string_view mode = c.node.choice("mode", {"constant", "edge", "reflect", "wrap"});
  const Expr fill = c.node.has_input(2) ? c.input(2).scalar() : x.like(c.node.get("value", 0.0));
  for (int i = 0; i < count; ++i) {
    x = mode == "constant" ? x.pad(axes[i], pads[i], pads[count + i], fill)
                           : pad_from_inside(c, x, axes[i], pads[i], pads[count + i], mode);
  }
  c.set(x);
}

void center_crop_pad(Lowering& c) {
  Expr x = c.input(0);
  const Shape sizes = c.shape(1);
  const std::vector<int> axes = chosen_axes(c.pinned("axes", 2), static_cast<int>(sizes.size()), x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim growth = sizes[i] - x.size(axes[i]);
    const Dim before = c.assume.less(growth, 0) ? 0 - floor_div(0 - growth, 2) : floor_div(growth, 2);
    x = x.pad(axes[i], before, growth - before, x.like(0));
  }
  c.set(x);
}

void trilu(Lowering& c) {
  const Expr x = c.input(0);
  const Expr diagonal = c.iota(x.size(-1)) - c.iota(x.size(-2)).unsqueeze(1);
  const Expr k = c.optional_input(1).value_or(c.integer(0)).scalar();
  c.set(where(c.node.flag("upper") ? diagonal >= k : diagonal <= k, x, 0));
}

void reverse_sequence(Lowering& c) {
  const Expr x = c.input(0);
  const auto axes = Lowering::axes({c.node.get<int64_t>("batch_axis"), c.node.get<int64_t>("time_axis")}, x.rank());
  const Expr lengths = c.input(1, 1).along(axes[0], x.rank());
  const Expr time = c.iota(x.size(axes[1])).along(axes[1], x.rank());
  c.set(x.take_along(axes[1], where(time < lengths, lengths - 1 - time, time)));
}

}  // namespace

void add_movement(Registry& registry) {
  registry.add("Concat", [](Lowering& c) { c.set(concat(c.inputs(), c.node.has("axis") ? c.axis(c.input(0)) : 1)); });
  registry.add("Slice", slice);
  registry.add("Split", split);
  registry.add("Tile", tile);
  registry.add("Pad", pad);
  registry.add("CenterCropPad", center_crop_pad);
  registry.add("Trilu", trilu);
  registry.add("ReverseSequence", reverse_sequence);
}

}  // namespace glowplug::importer
