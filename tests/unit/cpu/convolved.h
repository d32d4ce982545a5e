#pragma once

#include "support/case_builder.h"

namespace glowplug::cpu {

// Padded so that only the stride shrinks the image.
inline ir::Value convolved(testing::CaseBuilder& b, ir::Value x, ir::Value filters, int64_t stride = 1,
                           int64_t groups = 1, int64_t dilation = 1) {
  const int64_t pad = filters->shape[2].constant() / 2 * dilation;
  return b.convolution(x, filters, {{{stride, stride}, {dilation, dilation}, {pad, pad}}, groups},
                       {ceil_div(x->shape[2], stride), ceil_div(x->shape[3], stride)},
                       is_float(x->dtype) ? x->dtype : DType::kInt32);
}

}  // namespace glowplug::cpu
