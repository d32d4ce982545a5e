#pragma once

#include <functional>
#include <optional>

#include "ir/schedule.h"

namespace glowplug::ir {

// What a provider asks of layout and fusion.
struct ScheduleRules {
  // Store activations and the operands of products in this 16-bit type.
  std::optional<DType> narrow_to;
  // Buffers stay fp32, but products, convolutions and attention may round their operands to bf16.
  bool rounds_products = false;
  // Kernels that do part of such a node's work read and write fp32 all the same.
  std::function<bool(const Origin&)> stays_wide = [](const Origin&) { return false; };
  // Let the products on either side of a narrowed layer norm do its work.
  bool fold_norms = false;
  // Whether a product with so many rows needs these weights as they are, and so cannot take a norm into them.
  std::function<bool(Value weights, int64_t rows)> keeps_weights = [](Value, int64_t) { return false; };
  // Products and convolutions of dequantised float8s are done on those.
  bool multiplies_float8 = false;
  // If set, says which products and convolutions of dequantised bytes are done on the bytes.
  std::function<bool(Value)> multiplies_bytes;
  // Of the others, grouped convolutions with integer results are done in fp32, where that is exact.
  bool sums_bytes_as_floats = false;
  // If set, says which Windows and Convolutions leave an image that is channels-first as it is.
  std::function<bool(const Node&)> slides_on_planes;
  // A padded convolution over fewer channels than this copies its input anyway, and so takes it in any order.
  int copies_below_channels = 0;
  // An output is as quick to read as a temporary, so a Concat can be built in it.
  bool reads_outputs = false;
  // A dense convolution's input gets zero channels up to a multiple of this.
  int channel_multiple = 1;
  // The second operand of a Product or Convolution, unless constant, gets stride 1 on the axis that is summed over.
  bool weights_along_sum = false;
  // How many elementwise steps cost as much as one more kernel. Up to that, cheap values are recomputed, not stored.
  int64_t kernel_cost = 4096;
  // Whether a region that the fuser proposes can run as one kernel.
  std::function<bool(const Region&)> accepts = [](const Region&) { return true; };
};

}  // namespace glowplug::ir
