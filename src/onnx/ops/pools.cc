#include "onnx/ops/families.h"
#include "onnx/ops/sliding.h"

namespace glowplug::importer {
namespace {

struct Pool {
  explicit Pool(const Lowering& c)
      : c(c),
        input(spatial_shape(c.input(0))),
        kernel(per_axis(c.node, "kernel_shape", input.size(), 1)),
        geometry(c, input, to_shape(kernel)) {}

  Expr reduce(const Expr& x, Reduction reduction) const {
    return c.wrap(c.builder.window(x.value(), {reduction, kernel, geometry.sliding}, geometry.positions));
  }

  const Lowering& c;
  Shape input;
  Extents kernel;
  Geometry geometry;
};

// The position in the flattened input of each window's first largest element.
Expr positions_of_maxima(const Pool& pool, const Expr& x, const Expr& maxima) {
  const Lowering& c = pool.c;
  const int rank = static_cast<int>(pool.input.size());
  const Shape strides = row_major_strides(pool.input);
  // These are [positions..., taps...].
  Expr offset = c.integer(0);
  Expr reported = offset;
  Expr is_inside = c.scalar(DType::kBool, 1);
  for (int axis = 0; axis < rank; ++axis) {
    const Expr tap = pool.geometry.taps_among_all(c, axis, pool.kernel[axis]);
    const Dim column_major_stride = element_count(part_of(pool.input, 0, axis));
    is_inside = is_inside & (tap >= 0) & (tap < pool.input[axis]);
    offset = offset + clamp(tap, 0, pool.input[axis] - 1) * strides[axis];
    reported = reported + tap * (c.node.flag("storage_order") ? column_major_stride : strides[axis]);
  }
  const auto merge_taps = [&](const Expr& e) { return e.regroup(rank, rank, {element_count(pool.kernel)}); };
  const Dim plane = element_count(pool.input);
  const Expr values = x.regroup(2, rank, {plane}).take(2, merge_taps(offset));
  const int last = 2 + rank;
  const Expr is_largest = (equal(values, maxima.unsqueeze(last)) | !equal(values, values)) & merge_taps(is_inside);
  const Expr tap = is_largest.cast(DType::kInt32).reduce(Reduction::kArgMax, {last});
  const Expr planes = c.iota(x.size(0) * x.size(1)).reshape({x.size(0), x.size(1)}).along(0, last);
  return merge_taps(reported).along(2, last + 1).take_along(last, tap).squeeze(last) + planes * plane;
}

void max_pool(Lowering& c) {
  const Pool pool(c);
  const Expr maxima = pool.reduce(c.input(0), Reduction::kMax);
  c.set(maxima);
  if (c.node.has_output(1)) c.set(1, positions_of_maxima(pool, c.input(0), maxima));
}

void average_pool(Lowering& c) {
  const Pool pool(c);
  const Geometry& geometry = pool.geometry;
  const Shape none(pool.input.size(), 0);
  if (!c.node.flag("count_include_pad") || (geometry.sliding.pads == none && geometry.end_pads == none)) {
    return c.set(pool.reduce(c.input(0), Reduction::kMean));
  }
  // With ceil_mode a window can reach beyond the padding, and those taps do not count.
  const Expr sums = pool.reduce(c.input(0).widened(), Reduction::kSum);
  Expr count = c.integer(1);
  for (int axis = 0; axis < std::ssize(pool.input); ++axis) {
    Expr taps = c.integer(pool.kernel[axis]);
    if (c.node.flag("ceil_mode")) {
      const Dim dilation = geometry.sliding.dilations[axis];
      const Expr room = (pool.input[axis] + geometry.end_pads[axis]) - geometry.taps(c, axis, 1).flatten();
      taps = minimum(taps, (room + (dilation - 1)) / dilation).along(2 + axis, sums.rank());
    }
    count = count * taps;
  }
  c.set((sums / count.cast(sums.dtype())).cast(c.input(0).dtype()));
}

void lp_pool(Lowering& c, const std::function<Expr(const Expr&)>& sum) {
  const Expr x = c.input(0).widened();
  const auto p = c.node.opset < 2 ? c.node.get<double>("p") : static_cast<double>(c.positive("p"));
  c.set((p == 2 ? sqrt(sum(x * x)) : power(sum(power(abs(x), p)), 1 / p)).cast(c.input(0).dtype()));
}

Expr over_all(const Expr& x, Reduction reduction) { return x.reduce(reduction, axis_range(2, x.rank())); }

void max_unpool(Lowering& c) {
  const Expr x = c.input(0);
  const Shape input = spatial_shape(x);
  const size_t rank = input.size();
  const Extents kernel = per_axis(c.node, "kernel_shape", rank, 1);
  const Extents strides = per_axis(c.node, "strides", rank, 1);
  const Extents pads = per_axis(c.node, "pads", 2 * rank, 0);
  Shape shape = part_of(x.shape(), 0, 2);
  for (size_t i = 0; i < rank; ++i) shape.push_back((input[i] - 1) * strides[i] + kernel[i] - pads[i] - pads[rank + i]);
  // As in ONNX Runtime and PyTorch, the indices count within output_shape.
  if (c.node.has_input(2)) shape = c.shape(2);
  const Expr zeros = x.like(0).broadcast({element_count(shape)});
  c.set(zeros.put_along(0, c.input(1).flatten(), x.flatten()).reshape(shape));
}

}  // namespace

void add_pools(Registry& registry) {
  registry.add("MaxPool", max_pool);
  registry.add("AveragePool", average_pool);
  registry.add("LpPool",
               [](Lowering& c) { lp_pool(c, [&](const Expr& x) { return Pool(c).reduce(x, Reduction::kSum); }); });
  registry.add("GlobalMaxPool", [](Lowering& c) { c.set(over_all(c.input(0), Reduction::kMax)); });
  registry.add("GlobalAveragePool", [](Lowering& c) { c.set(over_all(c.input(0), Reduction::kMean)); });
  registry.add("GlobalLpPool",
               [](Lowering& c) { lp_pool(c, [](const Expr& x) { return over_all(x, Reduction::kSum); }); });
  registry.add("MaxUnpool", max_unpool);
}

}  // namespace glowplug::importer
