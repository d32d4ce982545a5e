// fp32 on tensor cores, at fp32's accuracy: each operand is a tf32 value plus a tf32 remainder, which takes three
// products. Tensor cores truncate as they add, so the main one is summed outside them.
#pragma once

#include "element.cuh"

template <int N>
DEVICE void round_to_tf32(u32 (&words)[N]) {
  UNROLL for (u32& word : words) word = to_tf32(word);
}

template <int N>
DEVICE void split_into_tf32(u32 (&high)[N], u32 (&low)[N]) {
  UNROLL for (int i = 0; i < N; ++i) {
    const float x = float_from_bits(high[i]);
    // The largest floats are cut short, as rounding would make them infinite.
    high[i] = (high[i] + (fabsf(x) < 3.4e38F ? 0x1000 : 0)) & 0xffffe000;
    low[i] = bits_of(x - float_from_bits(high[i]));
  }
}

// `b` and `b_low` have two words each.
DEVICE void multiply_split(float (&sums)[4], float (&corrections)[4], const u32 (&a)[4], const u32 (&a_low)[4],
                           const u32* b, const u32* b_low) {
  float main[4] = {};
  multiply_fragments<float>(corrections, a_low, b[0], b[1]);
  multiply_fragments<float>(main, a, b[0], b[1]);
  multiply_fragments<float>(corrections, a, b_low[0], b_low[1]);
  UNROLL for (int i = 0; i < 4; ++i) sums[i] += main[i];
}

// An infinite operand makes the corrections NaN; the main sum is then already what a plain product gives.
template <int kBlocks>
DEVICE void apply_corrections(float (&sums)[kBlocks][4], const float (&corrections)[kBlocks][4]) {
  UNROLL for (int i = 0; i < kBlocks * 4; ++i) {
    if (!op::isinf(sums[i / 4][i % 4])) sums[i / 4][i % 4] += corrections[i / 4][i % 4];
  }
}
