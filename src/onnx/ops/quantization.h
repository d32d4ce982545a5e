#pragma once

#include <optional>

#include "onnx/lowering.h"

// What ONNX's quantised operators share with those of other domains.
namespace glowplug::importer {

// Integers that stand for (values - zero) * scale. The scale is in fp32, and the two broadcast to the values.
struct Quantized {
  Expr values;
  Expr scale;
  Expr zero;

  Expr real() const;
  Expr centred() const;             // in int16, which holds the difference of any two bytes
  Quantized along(int axis) const;  // for a scale and zero point that may be vectors
};

// From the inputs with these numbers. A missing zero point is 0.
Quantized quantized_input(const Lowering& c, size_t values, size_t scale, size_t zero);
// The values' range, widened to hold 0, as uint8.
Quantized quantize_dynamically(const Expr& x);
// Rounds a multiple of the output's scale to the type of input `zero`, or else to `fallback`.
Expr requantize(const Lowering& c, const Expr& steps, size_t zero, DType fallback);
// The exact sums as int32, and their value in fp32. A vector of scales has one for each row of a, or column of b.
Expr integer_product(const Quantized& a, const Quantized& b);
Expr real_product(const Quantized& a, const Quantized& b);
// Repeats each element `block` times along `axis`, up to `size`.
Expr repeat_blocks(const Expr& x, int axis, int64_t block, const Dim& size);

}  // namespace glowplug::importer
