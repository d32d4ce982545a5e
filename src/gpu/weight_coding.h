#pragma once

#include <optional>
#include <vector>

#include "provider/coded_weights.h"

namespace glowplug::gpu {

// How quantised weights lie in the tiles that kernels/product_codes.cuh reads.
struct WeightCoding {
  std::vector<CodedColumns> parts;
  int bits = 4;
  int in_step = 0;              // weights along K in a tile
  int span = 0;                 // that share a scale
  bool in_halves = false;       // fp16 arithmetic gives the same weights as fp32's
  std::optional<float> offset;  // if all have the same one

  // For a product of `element`s. Empty if kernels cannot decode these.
  static std::optional<WeightCoding> of(std::vector<CodedColumns> parts, int64_t depth, DType element);

  int number_bytes() const { return in_halves ? 2 : 4; }
  int column_bytes() const { return in_step * bits / 8 + in_step / span * number_bytes() * (offset ? 1 : 2); }
  int base() const { return in_halves ? 1024 : 1 << bits; }  // what a code of 0 is read as
  // Stored codes are unsigned, so a part's are raised by this.
  int bias_of(const CodedColumns& part) const { return is_signed(part.codes->dtype) ? 1 << (bits - 1) : 0; }
  float offset_of(const CodedColumns& part, float zero) const {
    return static_cast<float>(base() + bias_of(part)) + zero;
  }
};

// Few rows are bound by reading the weights. For many, expanded ones are faster, but only small ones are worth the
// room.
bool decodes_in_product(int64_t weights, int64_t rows);

}  // namespace glowplug::gpu
