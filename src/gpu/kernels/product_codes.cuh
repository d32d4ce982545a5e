// Weights that stay small integers until they are in a thread's registers. For each step along K, 32 columns take
//   the codes     [quarter][lane][word], in the order of the thread's fragments
//   the scales    [span of K][row of a block][block]
//   the offsets   likewise, unless all are K::Codes::offset()
// A weight is (2^kBits + code - offset) * scale, or with kInHalves (1024 + code - offset) * scale.
#pragma once

#include "memory.cuh"
#include "product_tile.cuh"

template <class K>
class CodedFragments {
  using Codes = typename K::Codes;
  using Element = typename K::Element;
  using Number = typename Choose<Codes::kInHalves, half, float>::Type;
  static constexpr int kInWord = 4 / sizeof(Element);
  static constexpr int kInStep = kTileRowBytes / sizeof(Element);
  static constexpr int kCodesInWord = 32 / Codes::kBits;
  static constexpr u32 kMask = (1 << Codes::kBits) - 1;
  using Words = Pack<u32, 8 * kInWord / kCodesInWord>;
  using Numbers = Pack<Number, 4>;

 public:
  DEVICE CodedFragments(const char* group, int quarter) {
    const int lane = threadIdx.x % kWarpSize;
    const Words* words = reinterpret_cast<const Words*>(group);
    const Numbers* numbers = reinterpret_cast<const Numbers*>(words + 4 * kWarpSize);
    const int k = K::kDirect ? quarter / 2 * (kInStep / 2) + (Codes::kSpan < kInStep / 2 ? lane % 4 * (kInStep / 8) : 0)
                             : quarter * (kInStep / 4);
    words_ = words[quarter * kWarpSize + lane];
    scales_ = numbers[k / Codes::kSpan * 8 + lane / 4];
    if constexpr (Codes::kHasOffsets) offsets_ = numbers[(kInStep / Codes::kSpan + k / Codes::kSpan) * 8 + lane / 4];
  }

  // Words 2i and 2i + 1 are those of block i.
  DEVICE u32 operator[](int word) const {
    const int block = word / 2;
    if constexpr (Codes::kInHalves) {
      const u32 codes = mask_into(from_code(2 * word), kMask * 0x10001, 0x64006400);
      const u32 offset = Codes::kHasOffsets ? twice(offsets_[block]) : to_half_pair(Codes::offset(), Codes::offset());
      return multiply_half_pairs(subtract_half_pairs(codes, offset), twice(scales_[block]));
    } else if constexpr (kInWord == 1) {
      return bits_of(weight(word, block));
    } else {
      return to_pair<Element>(weight(2 * word, block), weight(2 * word + 1, block));
    }
  }

 private:
  DEVICE static u32 twice(half x) { return u32{x.bits} * 0x10001; }
  // Neighbours lie 16 bits apart, as they do once they are halves.
  DEVICE static int shift_of(int code) { return code % kCodesInWord / 2 * Codes::kBits + code % 2 * 16; }
  DEVICE u32 from_code(int code) const { return words_[code / kCodesInWord] >> shift_of(code); }

  DEVICE float weight(int code, int block) const {
    constexpr int kPlace = 23 - Codes::kBits;
    const u32 word = words_[code / kCodesInWord];
    const u32 moved = shift_of(code) < kPlace ? word << (kPlace - shift_of(code)) : word >> (shift_of(code) - kPlace);
    const float raised = float_from_bits(mask_into(moved, kMask << kPlace, (127 + Codes::kBits) << 23));
    return multiply_rounded(raised - (Codes::kHasOffsets ? offsets_[block] : Codes::offset()), scales_[block]);
  }

  Words words_;
  Numbers scales_;
  Numbers offsets_;
};
