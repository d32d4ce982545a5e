#pragma once

#include "onnx/lowering.h"

// What convolutions and pools share.
namespace glowplug::importer {

// A list attribute with one entry, no less than `least`, for each of `count` axes. All `least` if it is missing.
Extents per_axis(const Node& node, std::string_view name, size_t count, int64_t least);

// A window's way over the spatial axes, from the attributes strides, dilations, pads, auto_pad and ceil_mode.
struct Geometry {
  Geometry(const Lowering& c, const Shape& input, const Shape& kernel);

  ir::Sliding sliding;
  Shape end_pads;
  Shape positions;

  // The input coordinate of each tap along one axis, as [positions, taps]. It may lie in the padding.
  Expr taps(const Lowering& c, size_t axis, const Dim& count) const;
  // The same as [positions..., taps...], with size 1 on the axes of the others.
  Expr taps_among_all(const Lowering& c, size_t axis, const Dim& count) const;
};

Shape spatial_shape(const Expr& x);  // all but the batch and channel axes
// Adds input `index`, if the node has it, to each channel.
Expr with_bias(const Lowering& c, const Expr& y, size_t index);
// As Conv computes it, without the bias.
Expr convolve(const Lowering& c, const Expr& x, const Expr& weights, std::optional<DType> result = {});

}  // namespace glowplug::importer
