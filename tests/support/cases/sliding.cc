#include "support/cases/families.h"

namespace glowplug::testing {
namespace {

using ir::Reduction;

struct Geometry {
  Extents kernel;
  int64_t stride = 1;
  int64_t pad = 0;
  int64_t dilation = 1;
  int64_t extra_pad_after = 0;

  ir::Sliding sliding() const {
    return {Extents(kernel.size(), stride), Extents(kernel.size(), dilation), Shape(kernel.size(), pad)};
  }
  Shape positions(ir::Value x) const {
    Shape spatial;
    for (size_t axis = 0; axis < kernel.size(); ++axis) {
      spatial.push_back(
          floor_div(x->shape[axis + 2] + 2 * pad + extra_pad_after - (kernel[axis] - 1) * dilation - 1, stride) + 1);
    }
    return spatial;
  }
};

struct Layer {
  int64_t filters;
  Geometry geometry;
  int64_t groups = 1;
  bool constant = true;
};

ir::Value convolve(CaseBuilder& b, ir::Value x, const Layer& layer) {
  Extents extents = {layer.filters, x->shape[1].constant() / layer.groups};
  extents.append_range(layer.geometry.kernel);
  const Fill fill = is_float(x->dtype) ? normal(0, 0.125) : integers(-9, 9);
  const ir::Value filters =
      layer.constant ? b.weights(extents, fill, x->dtype) : b.data(to_shape(extents), fill, x->dtype);
  const ir::Value y = b.convolution(x, filters, {layer.geometry.sliding(), layer.groups}, layer.geometry.positions(x));
  Extents bias(x->rank() - 1, 1);
  bias[0] = layer.filters;
  return b.sum(y, b.weights(bias, fill, x->dtype));
}

ir::Value pool(CaseBuilder& b, ir::Value x, Reduction reduction, const Geometry& geometry) {
  return b.window(x, {reduction, geometry.kernel, geometry.sliding()}, geometry.positions(x));
}

// The symbols are the batch size and the last spatial size.
ir::Value image(CaseBuilder& b, int64_t channels, size_t spatial_axes, DType type = kFloat32) {
  Shape shape = {b.size(0), channels};
  shape.insert(shape.end(), spatial_axes - 1, spatial_axes == 2 ? 9 : 5);
  shape.push_back(b.size(1));
  return b.data(shape, is_float(type) ? normal() : integers(-100, 100), type);
}

void add_convolution(Cases& cases, const std::string& name, int64_t channels, const Layer& layer,
                     DType type = kFloat32) {
  cases.push_back({name, {{2, 11}, {0, 8}, {1, 22}}, [=](CaseBuilder& b) -> Values {
                     return {convolve(b, image(b, channels, layer.geometry.kernel.size(), type), layer)};
                   }});
}

void add_convolutions(Cases& cases) {
  add_convolution(cases, "convolution_1x1", 24, {70, {{1, 1}}});
  add_convolution(cases, "convolution_1x1_strided", 32, {16, {{1, 1}, 2}});
  add_convolution(cases, "convolution_3x3", 32, {72, {{3, 3}, 1, 1}});
  add_convolution(cases, "convolution_3x3_odd_channels", 67, {35, {{3, 3}, 1, 0, 1, 1}});
  add_convolution(cases, "convolution_3x3_strided", 16, {24, {{3, 3}, 2, 1}});
  add_convolution(cases, "convolution_dilated", 8, {9, {{3, 2}, 1, 2, 3}});
  add_convolution(cases, "convolution_stem", 3, {32, {{7, 7}, 2, 3}});
  add_convolution(cases, "convolution_patches", 3, {40, {{4, 4}, 4}});
  add_convolution(cases, "convolution_one_channel", 1, {6, {{3, 5}, 1, 2}});
  add_convolution(cases, "convolution_wide_padding", 5, {4, {{2, 2}, 1, 3}});
  add_convolution(cases, "convolution_grouped", 24, {36, {{3, 3}, 1, 1}, 3});
  add_convolution(cases, "convolution_1d", 10, {20, {{5}, 2, 2}});
  add_convolution(cases, "convolution_3d", 4, {10, {{3, 2, 3}, 1, 1}});
  add_convolution(cases, "convolution_of_inputs", 12, {18, {{3, 3}, 1, 1}, 2, false});
  add_convolution(cases, "depthwise_3x3", 88, {88, {{3, 3}, 1, 1}, 88});
  add_convolution(cases, "depthwise_5x5_strided", 19, {19, {{5, 5}, 2, 2}, 19});
  add_convolution(cases, "depthwise_3x3_strided", 24, {24, {{3, 3}, 2, 0, 1, 1}, 24});
  add_convolution(cases, "depthwise_5x5", 600, {600, {{5, 5}, 1, 2}, 600});
  add_convolution(cases, "depthwise_7x7", 17, {17, {{7, 7}, 1, 3}, 17});
  add_convolution(cases, "convolution_odd_groups_int8", 6, {20, {{3, 3}, 1, 1}, 2}, kInt8);
  add_convolution(cases, "depthwise_1d_dilated", 150, {150, {{3}, 1, 2, 2}, 150});
  add_convolution(cases, "depthwise_3d_of_inputs", 6, {6, {{2, 3, 3}, 1, 1}, 6, false});
  add_convolution(cases, "depthwise_with_multiplier", 5, {10, {{3, 3}, 1, 1}, 5});
  for (const DType type : {kFloat16, kFloat64, kInt16, kInt32}) {
    add_convolution(cases, typed("convolution", type), 8, {12, {{3, 3}, 1, 1}}, type);
    add_convolution(cases, typed("depthwise", type), 8, {8, {{3, 3}, 2, 1}, 8}, type);
  }
  cases.push_back({"convolution_of_infinities", fixed(), [](CaseBuilder& b) -> Values {
                     std::vector<double> values(1777, 0.5);
                     values[300] = kInfinity;
                     return {convolve(b, b.data({1, 32, 12, 12}, cycle(values)), {32, {{3, 3}, 1, 1}})};
                   }});
}

void add_blocks(Cases& cases) {
  const std::vector<Extents> sizes = {{1, 10}, {2, 7}};
  cases.push_back({"residual_block", sizes, [](CaseBuilder& b) -> Values {
                     const ir::Value x = b.relu(convolve(b, image(b, 8, 2), {32, {{1, 1}}}));
                     const ir::Value inner = b.relu(convolve(b, x, {32, {{3, 3}, 1, 1}}));
                     const ir::Value y = b.relu(b.sum(convolve(b, inner, {32, {{3, 3}, 1, 1}}), x));
                     return {y, b.reduce(y, {Reduction::kMean, {2, 3}})};
                   }});
  cases.push_back({"squeeze_and_excite", sizes, [](CaseBuilder& b) -> Values {
                     const ir::Value x = convolve(b, image(b, 24, 2), {24, {{3, 3}, 1, 1}, 24});
                     const ir::Value slope = b.with_scalar(kAdd, b.with_scalar(kMul, x, 1.0 / 6), 0.5);
                     const ir::Value y = b.map(kMul, {x, b.with_scalar(kMin, b.relu(slope), 1)});
                     const ir::Value gate =
                         b.map(kSigmoid, {convolve(b, b.reduce(y, {Reduction::kMean, {2, 3}}), {24, {{1, 1}}})});
                     return {convolve(b, b.map(kMul, {y, gate}), {8, {{1, 1}}})};
                   }});
  cases.push_back(
      {"concatenated_branches", sizes, [](CaseBuilder& b) -> Values {
         const ir::Value x = convolve(b, image(b, 4, 2), {32, {{1, 1}}});
         const ir::Value branch = convolve(b, b.slice_axis(x, 1, 16, 16), {8, {{3, 3}, 1, 1}});
         return {convolve(b, b.concat({branch, pool(b, x, Reduction::kMax, {{3, 3}, 1, 1})}, 1), {5, {{1, 1}}})};
       }});
}

void add_windows(Cases& cases) {
  const auto add = [&](const std::string& name, int64_t channels, const Geometry& geometry, DType type = kFloat32,
                       const std::vector<Extents>& sizes = {{2, 11}, {0, 8}, {1, 22}}) {
    cases.push_back({name, sizes, [=](CaseBuilder& b) -> Values {
                       const ir::Value x = image(b, channels, geometry.kernel.size(), type);
                       if (!is_float(type)) return {pool(b, x, Reduction::kMax, geometry)};
                       return {pool(b, x, Reduction::kMax, geometry), pool(b, x, Reduction::kMean, geometry),
                               b.relu(pool(b, x, Reduction::kSum, geometry))};
                     }});
  };
  add("pooling_3x3", 70, {{3, 3}, 2, 1});
  add("pooling_past_the_end", 3, {{2, 2}, 2, 0, 1, 1});
  add("pooling_1d_dilated", 1, {{3}, 1, 2, 2});
  const std::vector<Extents> long_lines = {{2, 150}, {1, 3}, {0, 20}};
  add("pooling_long_lines", 3, {{3, 3}, 1, 1}, kFloat32, long_lines);
  add("pooling_long_lines_past_the_end", 2, {{2, 3}, 2, 1, 2, 1}, kFloat32, long_lines);
  add("pooling_one_long_line", 5, {{4}, 2, 2}, kFloat32, long_lines);
  add("pooling_3d", 17, {{2, 3, 2}, 1, 1});
  for (const DType type : {kFloat16, kFloat64, kInt8}) add(typed("pooling", type), 8, {{3, 3}, 2, 1}, type);
  cases.push_back({"pooling_with_nan", fixed(), [](CaseBuilder& b) -> Values {
                     return {pool(b, b.data({1, 5, 6, 6}, cycle({1, -3, kNan, 2, -kInfinity, -1, 4, 0, 7, -2, 5})),
                                  Reduction::kMax, {{2, 2}, 2})};
                   }});
}

}  // namespace

void add_sliding_cases(Cases& cases) {
  add_convolutions(cases);
  add_blocks(cases);
  add_windows(cases);
}

}  // namespace glowplug::testing
