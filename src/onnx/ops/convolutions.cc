#include "onnx/ops/activations.h"
#include "onnx/ops/families.h"
#include "onnx/ops/sliding.h"

namespace glowplug::importer {
namespace {

// Puts `dilation - 1` zeros between the taps.
Expr dilate(const Expr& weights, int axis, int64_t dilation) {
  if (dilation == 1) return weights;
  const Dim& taps = weights.size(axis);
  const Expr spaced = weights.unsqueeze(axis + 1).pad(axis + 1, 0, dilation - 1, weights.like(0));
  return spaced.regroup(axis, 2, {taps * dilation}).slice(axis, 0, (taps - 1) * dilation + 1);
}

// Outputs whose positions differ by whole strides use the same taps, so each such phase is an ordinary convolution.
// [C, M / groups, kernel...] -> [groups * phases * M / groups, C / groups, ceil(kernel / strides)...]
Expr weights_by_phase(Expr weights, const Extents& strides, int64_t groups) {
  const int rank = static_cast<int>(strides.size());
  weights = weights.regroup(0, 1, {groups, floor_div(weights.size(0), groups)});
  std::vector<int> phase_axes;
  std::vector<int> tap_axes{1};
  for (int i = 0; i < rank; ++i) {
    const int axis = 3 + 2 * i;
    const Dim taps = ceil_div(weights.size(axis), strides[i]);
    weights = weights.pad(axis, 0, taps * strides[i] - weights.size(axis), weights.like(0));
    weights = weights.regroup(axis, 1, {taps, strides[i]}).reverse(axis);
    tap_axes.push_back(axis);
    phase_axes.push_back(axis + 1);
  }
  std::vector<int> order{0};
  order.append_range(phase_axes);
  order.push_back(2);
  order.append_range(tap_axes);
  weights = weights.transpose(order);
  return weights.regroup(0, 2 + rank, {element_count(part_of(weights.shape(), 0, 2 + rank))});
}

// The whole transposed convolution, before any padding is taken off. It may end with a few zeros.
Expr spread(const Lowering& c, const Expr& x, const Expr& weights, const Extents& strides) {
  const int64_t groups = c.positive("group");
  const int rank = static_cast<int>(strides.size());
  const Expr phased = weights_by_phase(weights, strides, groups);
  ir::Convolution how{{Extents(rank, 1), Extents(rank, 1), {}}, groups};
  Shape positions;
  std::vector<int> order{0, 1, 2 + rank};
  Shape shape{x.size(0), weights.size(1) * groups};
  for (int i = 0; i < rank; ++i) {
    how.sliding.pads.push_back(phased.size(2 + i) - 1);
    positions.push_back(x.size(2 + i) + how.sliding.pads[i]);
    order.insert(order.end(), {3 + rank + i, 2 + i});
    shape.push_back(positions[i] * strides[i]);
  }
  const Expr phases = c.wrap(c.builder.convolution(x.value(), phased.value(), how, positions));
  return phases.regroup(1, 1, joined(joined({groups}, to_shape(strides)), {weights.size(1)}))
      .transpose(order)
      .reshape(shape);
}

void conv_transpose(Lowering& c) {
  const Expr x = c.input(0);
  const size_t rank = spatial_shape(x).size();
  const Extents strides = per_axis(c.node, "strides", rank, 1);
  const Extents dilations = per_axis(c.node, "dilations", rank, 1);
  const Extents extra = per_axis(c.node, "output_padding", rank, 0);
  const std::string_view mode = c.node.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""});
  const Extents pads = mode == "VALID" ? Extents(2 * rank, 0) : per_axis(c.node, "pads", 2 * rank, 0);
  const Extents wanted = c.node.get("output_shape", Extents{});
  require(wanted.empty() || wanted.size() >= rank, "output_shape has {} sizes, expected {}", wanted.size(), rank);

  Expr weights = c.input(1, x.rank());
  for (int i = 0; i < rank; ++i) weights = dilate(weights, 2 + i, dilations[i]);
  Expr y = spread(c, x, weights, strides);
  for (int i = 0; i < rank; ++i) {
    const Dim full = (x.size(2 + i) - 1) * strides[i] + weights.size(2 + i) + extra[i];
    Dim before = pads[i];
    Dim size = full - before - pads[rank + i];
    if (!wanted.empty() || mode.starts_with("SAME")) {
      size = wanted.empty() ? min(x.size(2 + i) * strides[i], full) : Dim(wanted[wanted.size() - rank + i]);
      const Dim total = max(full - size, 0);
      before = mode == "SAME_UPPER" ? floor_div(total, 2) : ceil_div(total, 2);
    }
    y = y.pad(2 + i, 0 - before, before + size - y.size(2 + i), y.like(0));
  }
  c.set(with_bias(c, y, 2));
}

// Sums the columns into the padded image, and then crops it.
void columns_to_image(Lowering& c) {
  const Expr columns = c.input(0, 3);
  const Shape image = c.shape(1);
  const Shape block = c.shape(2);
  const Geometry geometry(c, image, block);
  const int rank = static_cast<int>(image.size());
  c.expect_size("the number of blocks", columns.size(2), element_count(geometry.positions));
  Shape padded;
  Expr index = c.integer(0);
  for (int axis = 0; axis < rank; ++axis) {
    const Dim& before = geometry.sliding.pads[axis];
    padded.push_back(before + image[axis] + geometry.end_pads[axis]);
    index = index * padded[axis] + geometry.taps_among_all(c, axis, block[axis]) + before;
  }
  const Dim taps = element_count(block);
  const Shape planes{columns.size(0), floor_div(columns.size(1), taps)};
  index = index.reshape({columns.size(2), taps}).transpose({1, 0}).flatten();
  Expr y = columns.like(0).broadcast(joined(planes, {element_count(padded)}));
  y = y.put_along(2, index, columns.reshape(joined(planes, index.shape())), ir::Combine::kSum).regroup(2, 1, padded);
  for (int axis = 0; axis < rank; ++axis) y = y.slice(2 + axis, geometry.sliding.pads[axis], image[axis]);
  c.set(y);
}

void causal_conv_with_state(Lowering& c) {
  const Expr x = c.input(0, 3);
  const Expr weights = c.input(1, 3);
  const Dim history = weights.size(2) - 1;
  const Expr past = c.optional_input(3).value_or(x.like(0).broadcast({x.size(0), x.size(1), history}));
  c.expect_size("the length of the past state", past.size(2), history);
  const Expr whole = concat({past, x}, 2);
  const ir::Convolution how{{{1}, {1}, {0}}, c.assume.pin(x.size(1))};
  const Expr y = with_bias(c, c.wrap(c.builder.convolution(whole.value(), weights.value(), how, {x.size(2)})), 2);
  const bool is_plain = c.node.choice("activation", {"none", "silu", "swish"}) == "none";
  c.set(is_plain ? y : (y.widened() * sigmoid(y.widened())).cast(y.dtype()));
  c.set(1, whole.slice(2, x.size(2), history));
}

void fused_conv(Lowering& c) {
  Expr y = with_bias(c, convolve(c, c.input(0), c.input(1)), 2);
  if (c.node.has_input(3)) y = y + c.input(3);
  const std::vector<double> given = c.node.get("activation_params", std::vector<double>{});
  std::span<const double> parameters = given;
  c.set(c.node.has("activation") ? activate(c.node.get<std::string>("activation"), y, parameters, parameters) : y);
}

}  // namespace

void add_convolutions(Registry& registry) {
  registry.add("Conv", [](Lowering& c) { c.set(with_bias(c, convolve(c, c.input(0), c.input(1)), 2)); });
  registry.add("ConvTranspose", conv_transpose);
  registry.add("Col2Im", columns_to_image);
  registry.add("CausalConvWithState", causal_conv_with_state);
  registry.add("com.microsoft.FusedConv", fused_conv);
}

}  // namespace glowplug::importer
