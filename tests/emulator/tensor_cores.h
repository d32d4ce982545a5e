#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "emulator/device/machine.h"

// The instructions that spread matrices over a warp's registers, in the layouts of the PTX ISA.
namespace glowplug::emulator {

constexpr int kWarpSize = 32;

float half_to_float(uint16_t bits);
uint16_t float_to_half(float value);

// One thread's part in an instruction of its whole warp.
struct Lane {
  std::array<uint32_t, 6> in{};
  const char* row = nullptr;
  void* out = nullptr;  // null once the thread has ended
};
using Lanes = std::array<Lane, kWarpSize>;
using WarpInstruction = void (*)(const Lanes&);

// in: the bits, and the lane to take them from.
void shuffle_lanes(const Lanes& lanes);
// row: 16 bytes. out: four words.
WarpInstruction ldmatrix_x4(bool transposed);
// in: four words of A and two of B. out: four sums.
WarpInstruction mma_m16n8(Operands operands);

// The 32 bytes of a row of A or a column of B that one instruction takes.
using RowBits = std::array<uint32_t, 8>;
// in: four words of A. out: the RowBits of the thread's two rows.
void gather_rows(const Lanes& lanes);

// One thread's part in a wgmma of shape m64nNk16, whose operands are K-major under the 128-byte swizzle.
struct WarpgroupProduct {
  Operands operands;
  float* sums;
  int columns;
  unsigned a;  // offsets into a shared memory that is aligned to 1024 bytes
  unsigned b;
  bool accumulate;
  std::optional<std::array<RowBits, 2>> a_rows;  // in place of `a`, if that came from registers
  bool b_is_transposed = false;

  void run(const char* shared, int thread) const;
};

}  // namespace glowplug::emulator
