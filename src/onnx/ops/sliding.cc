#include "onnx/ops/sliding.h"

#include <algorithm>

namespace glowplug::importer {

Extents per_axis(const Node& node, std::string_view name, size_t count, int64_t least) {
  Extents values = node.get(name, Extents{});
  if (values.empty()) values.assign(count, least);
  if (values.size() != count || std::ranges::any_of(values, [&](int64_t value) { return value < least; })) {
    fail(ErrorKind::kInvalidModel, "{} is {}, expected {} values of {} or more", name, to_string(values), count, least);
  }
  return values;
}

Geometry::Geometry(const Lowering& c, const Shape& input, const Shape& kernel) {
  const size_t rank = input.size();
  require(kernel.size() == rank, "the kernel has {} spatial axes, but the input has {}", kernel.size(), rank);
  sliding.strides = per_axis(c.node, "strides", rank, 1);
  sliding.dilations = per_axis(c.node, "dilations", rank, 1);
  const std::string_view mode = c.node.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""});
  const Extents pads = mode == "VALID" ? Extents(2 * rank, 0) : per_axis(c.node, "pads", 2 * rank, 0);

  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t stride = sliding.strides[axis];
    const Dim reach = (kernel[axis] - 1) * sliding.dilations[axis] + 1;
    Dim before = pads[axis];
    Dim after = pads[rank + axis];
    Dim count = ceil_div(input[axis], stride);
    if (mode.starts_with("SAME")) {
      const Dim total = max((count - 1) * stride + reach - input[axis], 0);
      before = mode == "SAME_UPPER" ? floor_div(total, 2) : ceil_div(total, 2);
      after = total - before;
    } else {
      const Dim slack = input[axis] + before + after - reach;
      count = floor_div(slack, stride) + 1;
      // A window that would start in the end padding is left out.
      if (c.node.flag("ceil_mode")) count = min(ceil_div(slack, stride) + 1, ceil_div(input[axis] + before, stride));
    }
    require(!c.assume.less(count, 0), "a window of {} does not fit spatial axis {}, of size {}",
            c.assume.example(reach), axis, c.assume.example(input[axis]));
    sliding.pads.push_back(before);
    end_pads.push_back(after);
    positions.push_back(count);
  }
}

Expr Geometry::taps(const Lowering& c, size_t axis, const Dim& count) const {
  const Expr starts = c.iota(positions[axis]) * Dim(sliding.strides[axis]) - sliding.pads[axis];
  return starts.unsqueeze(1) + c.iota(count) * Dim(sliding.dilations[axis]);
}

Expr Geometry::taps_among_all(const Lowering& c, size_t axis, const Dim& count) const {
  Shape shape(2 * positions.size(), 1);
  shape[axis] = positions[axis];
  shape[positions.size() + axis] = count;
  return taps(c, axis, count).reshape(shape);
}

Expr with_bias(const Lowering& c, const Expr& y, size_t index) {
  if (!c.node.has_input(index)) return y;
  c.expect_size("the size of the bias", c.input(index, 1).size(0), y.size(1));
  return y + c.input(index).along(1, y.rank());
}

Shape spatial_shape(const Expr& x) {
  require(x.rank() > 2, "a tensor has rank {}, expected a batch, channels and spatial axes", x.rank());
  return part_of(x.shape(), 2, x.rank());
}

Expr convolve(const Lowering& c, const Expr& x, const Expr& weights, std::optional<DType> result) {
  const Geometry geometry(c, spatial_shape(x), spatial_shape(weights));
  const ir::Convolution how{geometry.sliding, c.node.get<int64_t>("group", 1)};
  return c.wrap(c.builder.convolution(x.value(), weights.value(), how, geometry.positions, result));
}

}  // namespace glowplug::importer
