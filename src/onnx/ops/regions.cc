// Pooling over regions of interest.
#include <cmath>

#include "onnx/lowering.h"
#include "onnx/ops/families.h"

namespace glowplug::importer {
namespace {

// What the bins read along one axis of the image. Each is [regions, bins, taps].
struct Taps {
  Expr index;
  Expr weight;
  Expr is_used;
};

// Values at every pair of a row's and a column's taps are [regions, rows, columns, row taps, column taps, channels].
Expr as_rows(const Expr& x) { return x.unsqueeze(2).regroup(4, 0, {1, 1}); }
Expr as_columns(const Expr& x) { return x.unsqueeze(1).unsqueeze(3).unsqueeze(5); }

Expr read_taps(const Lowering& c, const Expr& images, const Taps& rows, const Taps& columns) {
  using Source = ir::Coordinate::Source;
  const Expr x = c.input(0, 4);
  // With one index for both axes, a region's taps lie in one long row.
  const Expr pixels = as_rows(rows.index) * x.size(3) + as_columns(columns.index);
  const Expr planes = x.regroup(2, 2, {x.size(2) * x.size(3)});
  const std::vector indices{images.along(0, 6).value(), pixels.value()};
  const Shape shape = c.builder.common_shape(pixels.shape(), {x.size(1)});
  const ir::Gather how{{{Source::kIndices, 0}, {Source::kAxis, 5}, {Source::kIndices, 1}}};
  return c.wrap(c.builder.gather(planes.value(), indices, how, shape)).widened();
}

// A bin with no taps gives 0.
Expr largest_used(const Expr& values, const Taps& rows, const Taps& columns) {
  const Expr is_used = as_rows(rows.is_used) & as_columns(columns.is_used);
  const Expr largest = where(is_used, values, -INFINITY).reduce(Reduction::kMax, {3, 4});
  return where(is_used.reduce(Reduction::kMax, {3, 4}), largest, 0);
}

void set_pooled(Lowering& c, const Expr& pooled) {
  c.set(pooled.regroup(3, 2, {}).transpose({0, 3, 1, 2}).cast(c.input(0).dtype()));
}

// The largest of the counts, and at least 1.
Dim read_most(Lowering& c, int axis, const Expr& counts) {
  const Expr most = maximum(counts.cast(DType::kInt64).flatten().reduce(Reduction::kMax, {0}), 1);
  return c.read(fmt::format("taps {}", axis), most)[0];
}

// Axis 0 is the rows. Each sample has two taps, one on either side. Weights are divided by their count if `averages`.
Taps aligned_taps(Lowering& c, int axis, bool averages) {
  const Dim size = c.input(0, 4).size(2 + axis);
  const int64_t bins = c.positive(axis == 0 ? "output_height" : "output_width");
  const bool is_shifted = c.node.opset >= 16 && c.node.choice("coordinate_transformation_mode",
                                                              {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const Expr corners = c.input(1, 2).widened() * c.node.get<double>("spatial_scale") - (is_shifted ? 0.5 : 0);
  const Expr start = corners.at(1, 1 - axis).along(0, 4);
  const Expr length = corners.at(1, 3 - axis).along(0, 4) - start;
  const Expr bin = (is_shifted ? length : maximum(length, 1)) / Dim(bins);
  const int64_t ratio = c.node.get<int64_t>("sampling_ratio");
  const Expr count = ratio > 0 ? bin.like(Dim(ratio)) : ceil(bin);
  const Dim most = ratio > 0 ? ratio : read_most(c, axis, count);

  const Expr sample = c.iota(most).cast(bin.dtype()).along(2, 4);
  const Expr at = start + c.iota(bins).cast(bin.dtype()).along(1, 4) * bin + (sample + 0.5) * bin / count;
  const Expr inside = clamp(at, 0, size - 1);
  const Expr whole = floor(inside) + c.iota(2).cast(bin.dtype());
  const Expr share = (1 - abs(inside - whole)) / (averages ? count : count.like(1));
  const Expr weight = where((at >= -1) & (at <= size) & (sample < count), share, 0);
  const auto merged = [&](const Expr& x) { return x.broadcast(whole.shape()).regroup(2, 2, {2 * most}); };
  return {merged(clamp(whole.cast(DType::kInt64), 0, size - 1)), merged(weight), merged(sample < count)};
}

void roi_align(Lowering& c) {
  c.expect_size("the width of rois", c.input(1, 2).size(1), 4);
  const bool averages = c.node.choice("mode", {"avg", "max"}) == "avg";
  const Taps rows = aligned_taps(c, 0, averages);
  const Taps columns = aligned_taps(c, 1, averages);
  const Expr terms = read_taps(c, c.input(2, 1), rows, columns) * (as_rows(rows.weight) * as_columns(columns.weight));
  set_pooled(c, averages ? terms.reduce(Reduction::kSum, {3, 4}) : largest_used(terms, rows, columns));
}

Taps whole_taps(Lowering& c, int axis, int64_t bins) {
  const Dim size = c.input(0, 4).size(2 + axis);
  const Expr scaled = c.input(1, 2).widened() * c.node.get<double>("spatial_scale");
  const Expr corners = scaled.map(ElementOp::kSign) * floor(abs(scaled) + 0.5);
  const Expr start = corners.at(1, 2 - axis).along(0, 3);
  const Expr bin = maximum(corners.at(1, 4 - axis).along(0, 3) - start + 1, 1) / Dim(bins);
  const Expr number = c.iota(bins).cast(bin.dtype()).along(1, 3);
  const Expr first = clamp(floor(number * bin) + start, 0, size).cast(DType::kInt64);
  const Expr end = clamp(ceil((number + 1) * bin) + start, 0, size).cast(DType::kInt64);
  const Expr index = first + c.iota(read_most(c, axis, end - first));
  return {minimum(index, size - 1), bin.like(1), index < end};
}

void max_roi_pool(Lowering& c) {
  c.expect_size("the width of rois", c.input(1, 2).size(1), 5);
  const auto& bins = c.node.get<Extents>("pooled_shape");
  require(bins.size() == 2, "pooled_shape is {}, expected a height and a width", to_string(bins));
  const Taps rows = whole_taps(c, 0, bins[0]);
  const Taps columns = whole_taps(c, 1, bins[1]);
  set_pooled(c, largest_used(read_taps(c, c.input(1).at(1, 0).cast(DType::kInt64), rows, columns), rows, columns));
}

}  // namespace

void add_regions(Registry& registry) {
  registry.add("RoiAlign", roi_align);
  registry.add("MaxRoiPool", max_roi_pool);
}

}  // namespace glowplug::importer
