#pragma once

#include "gpu/kernel.h"

namespace glowplug::gpu {

struct PackedWeights {
  Tensor data;
  bool overflowed = false;  // a finite weight became infinite in fp16
  size_t offset = 0;        // of this piece, in bytes
};

// What to allocate for the recipe. It can exceed the data: a product's last tile may read past its columns.
size_t device_bytes(const WeightRecipe& recipe);
uint64_t key_of(const WeightRecipe& recipe);
// A large table comes in several pieces, which can be packed at the same time.
int64_t count_pieces(const WeightRecipe& recipe);
PackedWeights pack(const WeightRecipe& recipe, int64_t piece);

}  // namespace glowplug::gpu
