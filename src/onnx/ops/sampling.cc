// Operators that read an image between its pixels.
#include "onnx/ops/sampling.h"

#include "onnx/ops/families.h"
#include "onnx/ops/sliding.h"

namespace glowplug::importer {
namespace {

struct Sampler {
  int taps = 2;  // on each axis: 1 for the nearest, 2 for linear, 4 for cubic
  std::string_view padding = "zeros";
  bool aligns_corners = false;
};

struct Tap {
  Expr index;
  Expr weight;
  Expr is_inside;
};

Expr reflect(const Expr& index, const Dim& size, bool aligns_corners) {
  const Dim period = 2 * (aligns_corners ? size - 1 : size);
  return minimum(index % period, (aligns_corners ? period : period - 1) - index % period);
}

std::vector<Tap> taps_along(const Lowering& c, const Sampler& sampler, Expr at, const Dim& size) {
  if (sampler.padding == "border") {
    const double margin = sampler.aligns_corners ? 0 : 0.5;
    at = where((at < -margin) | (at - margin > size - 1), clamp(at, 0, size - 1), at);
  }
  std::vector<Tap> taps;
  for (int i = 0; i < sampler.taps; ++i) {
    const int offset = i + 1 - sampler.taps / 2;
    const Expr whole = sampler.taps == 1 ? round(at) : floor(at) + offset;
    const Expr weight = sampler.taps == 1   ? at.like(1)
                        : sampler.taps == 2 ? 1 - abs(at - whole)
                                            : cubic_weight(at - whole, -0.75);
    const Expr index = whole.cast(DType::kInt64);
    taps.push_back(
        {sampler.padding == "reflection" ? reflect(index, size, sampler.aligns_corners) : clamp(index, 0, size - 1),
         weight, sampler.padding == "zeros" ? (index >= 0) & (index < size) : c.scalar(DType::kBool, 1)});
  }
  return taps;
}

// [N, C, spatial...] at one [N, 1, points] for each spatial axis -> [N, C, points]
Expr sample(const Lowering& c, const Sampler& sampler, const Expr& x, const std::vector<Expr>& coordinates) {
  const Shape image = spatial_shape(x);
  std::vector<Tap> corners = taps_along(c, sampler, coordinates[0], image[0]);
  for (size_t axis = 1; axis < image.size(); ++axis) {
    std::vector<Tap> more;
    for (const Tap& tap : taps_along(c, sampler, coordinates[axis], image[axis])) {
      for (const auto& [index, weight, is_inside] : corners) {
        more.push_back({index * image[axis] + tap.index, weight * tap.weight, is_inside & tap.is_inside});
      }
    }
    corners = std::move(more);
  }
  const Expr planes = x.regroup(2, x.rank() - 2, {element_count(image)});
  if (sampler.taps == 1) return where(corners[0].is_inside, planes.take_along(2, corners[0].index), 0);
  const auto term = [&](const Tap& tap) {
    return where(tap.is_inside, planes.take_along(2, tap.index) * tap.weight.cast(x.dtype()), 0);
  };
  Expr sum = term(corners[0]);
  for (size_t i = 1; i < corners.size(); ++i) sum = sum + term(corners[i]);
  return sum;
}

void grid_sample(Lowering& c) {
  const std::string_view mode = c.node.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const Sampler sampler{mode == "nearest"          ? 1
                        : mode.ends_with("linear") ? 2
                                                   : 4,
                        c.node.choice("padding_mode", {"zeros", "border", "reflection"}), c.node.flag("align_corners")};
  const Expr x = c.input(0);
  const int rank = static_cast<int>(spatial_shape(x).size());
  const Expr grid = c.input(1, x.rank()).widened();
  c.expect_size("the last axis of the grid", grid.size(-1), rank);
  const Shape points = part_of(grid.shape(), 1, 1 + rank);
  std::vector<Expr> coordinates;
  for (int axis = 0; axis < rank; ++axis) {
    const Expr unit = grid.at(1 + rank, rank - 1 - axis).regroup(1, rank, {1, element_count(points)}) + 1;
    const Dim& size = x.size(2 + axis);
    coordinates.push_back(sampler.aligns_corners ? unit / 2 * (size - 1) : (unit * size - 1) / 2);
  }
  const Expr source = sampler.taps == 1 || is_float(x.dtype()) ? x.widened() : x.cast(DType::kFloat64);
  c.set(sample(c, sampler, source, coordinates).regroup(2, 1, points).cast(x.dtype()));
}

void affine_grid(Lowering& c) {
  const Shape size = c.shape(1);
  const int rank = static_cast<int>(size.size()) - 2;
  require(rank == 2 || rank == 3, "size has {} elements, expected 4 or 5", size.size());
  const Expr theta = c.input(0, 3).cast(DType::kFloat64);
  c.expect_size("the number of rows of theta", theta.size(1), rank);
  c.expect_size("the number of columns of theta", theta.size(2), rank + 1);
  const auto column = [&](int index) { return theta.at(2, index).regroup(1, 0, Shape(rank, 1)); };
  Expr grid = column(rank);
  for (int axis = 0; axis < rank; ++axis) {
    const Dim& count = size[2 + axis];
    const Expr doubled = (c.iota(count) * 2).cast(DType::kFloat64);
    const Expr unit = c.node.flag("align_corners") ? doubled / max(count - 1, 1) : (doubled + 1) / count;
    grid = grid + column(rank - 1 - axis) * (unit - 1).along(1 + axis, rank + 2);
  }
  c.set(grid.cast(c.input(0).dtype()));
}

// Samples the columns that an ordinary convolution would multiply.
void deform_conv(Lowering& c) {
  const Expr x = c.input(0).widened();
  const Expr weights = c.input(1, x.rank()).widened();
  const Shape kernel = spatial_shape(weights);
  const Geometry geometry(c, spatial_shape(x), kernel);
  const int rank = static_cast<int>(kernel.size());
  const Dim taps = element_count(kernel);
  const Dim positions = element_count(geometry.positions);
  const int64_t offset_groups = c.positive("offset_group");
  const Dim images = x.size(0) * offset_groups;
  const Expr offsets = c.input(2).widened().reshape({images, taps, rank, positions});

  std::vector<Expr> coordinates;
  for (int axis = 0; axis < rank; ++axis) {
    const Expr regular = geometry.taps_among_all(c, axis, kernel[axis]).broadcast(joined(geometry.positions, kernel));
    const Expr at = offsets.at(2, axis) + regular.reshape({positions, taps}).transpose({1, 0}).cast(x.dtype());
    coordinates.push_back(at.reshape({images, 1, taps * positions}));
  }
  Expr columns = sample(c, {}, x.regroup(0, 2, {images, floor_div(x.size(1), offset_groups)}), coordinates);
  if (c.node.has_input(4)) columns = columns * c.input(4).widened().reshape({images, 1, taps * positions});

  const int64_t groups = c.positive("group");
  const Dim depth = weights.size(1) * taps;
  const Expr y = matmul(weights.reshape({groups, floor_div(weights.size(0), groups), depth}),
                        columns.reshape({x.size(0), groups, depth, positions}));
  c.set(with_bias(c, y.reshape(joined({x.size(0), weights.size(0)}, geometry.positions)).cast(c.input(0).dtype()), 3));
}

}  // namespace

void add_sampling(Registry& registry) {
  registry.add("GridSample", grid_sample);
  registry.add("AffineGrid", affine_grid);
  registry.add("DeformConv", deform_conv);
}

}  // namespace glowplug::importer
