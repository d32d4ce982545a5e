#include "emulator/tensor_cores.h"

#include <immintrin.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

namespace glowplug::emulator {
namespace {

// The values of RowBits.
struct Row {
  __m256d fours[8];
  int count;
  std::optional<std::array<int8_t, 32>> bytes;  // in their place
};

double float8_value(Operands operands, uint8_t bits) {
  if (operands == Operands::kE5m2) return half_to_float(bits << 8);
  return (bits & 0x7f) == 0x7f ? NAN : 256.0 * half_to_float((bits & 0x80) << 8 | (bits & 0x7f) << 7);
}

Row widen(Operands operands, const RowBits& bits) {
  Row row;
  if (operands == Operands::kInt8) return {.bytes = std::bit_cast<std::array<int8_t, 32>>(bits)};
  if (operands == Operands::kE4m3 || operands == Operands::kE5m2) {
    row.count = 8;
    for (int i = 0; i < 32; ++i) row.fours[i / 4][i % 4] = float8_value(operands, bits[i / 4] >> i % 4 * 8);
    return row;
  }
  row.count = operands == Operands::kTf32 ? 2 : 4;
  for (size_t i = 0; i < row.count; ++i) {
    __m128 four;
    if (operands == Operands::kTf32) {
      four = _mm_castsi128_ps(
          _mm_slli_epi32(_mm_srli_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(&bits[4 * i])), 13), 13));
    } else {
      const __m128i narrow = _mm_loadu_si64(&bits[2 * i]);
      four = operands == Operands::kHalf ? _mm_cvtph_ps(narrow)
                                         : _mm_castsi128_ps(_mm_unpacklo_epi16(_mm_setzero_si128(), narrow));
    }
    row.fours[i] = _mm256_cvtps_pd(four);
  }
  return row;
}

// Tensor cores add their exact products in one go, and cut the sum short where other units would round it.
float accumulate(float sum, const Row& a, const Row& b) {
  if (a.bytes && b.bytes) {
    const uint32_t total = std::inner_product(a.bytes->begin(), a.bytes->end(), b.bytes->begin(), 0);
    return std::bit_cast<float>(std::bit_cast<uint32_t>(sum) + total);
  }
  __m256d products{};
  for (int i = 0; i < a.count; ++i) products += a.fours[i] * b.fours[i];
  const double exact = sum + ((products[0] + products[2]) + (products[1] + products[3]));
  const auto nearest = static_cast<float>(exact);
  const bool rounded_up = std::abs(nearest) > std::abs(exact);
  return std::isinf(nearest) ? nearest : std::bit_cast<float>(std::bit_cast<uint32_t>(nearest) - (rounded_up ? 1 : 0));
}

template <bool kTransposed>
void load_matrices(const Lanes& lanes) {
  for (int lane = 0; lane < kWarpSize; ++lane) {
    for (int i = 0; i < 8; ++i) {
      const int matrix = i / 2;
      const int across = lane % 4 * 2 + i % 2;
      const char* row = lanes[matrix * 8 + (kTransposed ? across : lane / 4)].row;
      std::memcpy(static_cast<uint16_t*>(lanes[lane].out) + i,
                  row + sizeof(uint16_t) * (kTransposed ? lane / 4 : across), 2);
    }
  }
}

template <Operands kOperands>
void multiply(const Lanes& lanes) {
  std::array<RowBits, 16> a_bits;
  std::array<RowBits, 8> b_bits;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    for (int i = 0; i < 4; ++i) a_bits[lane / 4 + i % 2 * 8][i / 2 * 4 + lane % 4] = lanes[lane].in[i];
    for (int i = 0; i < 2; ++i) b_bits[lane / 4][i * 4 + lane % 4] = lanes[lane].in[4 + i];
  }
  std::array<Row, 16> a;
  std::array<Row, 8> b;
  for (size_t i = 0; i < a.size(); ++i) a[i] = widen(kOperands, a_bits[i]);
  for (size_t i = 0; i < b.size(); ++i) b[i] = widen(kOperands, b_bits[i]);
  for (int lane = 0; lane < kWarpSize; ++lane) {
    auto* sums = static_cast<float*>(lanes[lane].out);
    for (int i = 0; i < 4; ++i) sums[i] = accumulate(sums[i], a[lane / 4 + i / 2 * 8], b[lane % 4 * 2 + i % 2]);
  }
}

// The swizzle acts on the address: bits 7 to 9 are folded into bits 4 to 6.
Row swizzled_row(Operands operands, const char* shared, unsigned start, int row) {
  RowBits bits;
  for (size_t chunk = 0; chunk < 2; ++chunk) {
    const size_t address = start + row * 128 + chunk * 16;
    std::memcpy(&bits[chunk * 4], shared + (address ^ (address >> 3 & 0x70)), 16);
  }
  return widen(operands, bits);
}

Row swizzled_column(Operands operands, const char* shared, unsigned start, int column) {
  std::array<uint16_t, 16> elements;
  for (size_t k = 0; k < elements.size(); ++k) {
    const size_t address = start + k * 128 + column * sizeof(uint16_t);
    std::memcpy(&elements[k], shared + (address ^ (address >> 3 & 0x70)), sizeof(uint16_t));
  }
  return widen(operands, std::bit_cast<RowBits>(elements));
}

}  // namespace

float half_to_float(uint16_t bits) { return _cvtsh_ss(bits); }

uint16_t float_to_half(float value) { return _cvtss_sh(value, _MM_FROUND_TO_NEAREST_INT); }

void shuffle_lanes(const Lanes& lanes) {
  for (const Lane& lane : lanes) {
    const Lane& source = lanes[lane.in[1] % kWarpSize];
    if (lane.out != nullptr) *static_cast<uint32_t*>(lane.out) = source.out != nullptr ? source.in[0] : ~0U;
  }
}

void gather_rows(const Lanes& lanes) {
  for (int lane = 0; lane < kWarpSize; ++lane) {
    auto& rows = *static_cast<std::array<RowBits, 2>*>(lanes[lane].out);
    for (int i = 0; i < 16; ++i) rows[i % 2][i % 4 / 2 * 4 + i / 4] = lanes[lane / 4 * 4 + i / 4].in[i % 4];
  }
}

WarpInstruction ldmatrix_x4(bool transposed) { return transposed ? load_matrices<true> : load_matrices<false>; }

WarpInstruction mma_m16n8(Operands operands) {
  if (operands == Operands::kTf32) return multiply<Operands::kTf32>;
  if (operands == Operands::kInt8) return multiply<Operands::kInt8>;
  if (operands == Operands::kE4m3) return multiply<Operands::kE4m3>;
  if (operands == Operands::kE5m2) return multiply<Operands::kE5m2>;
  return operands == Operands::kHalf ? multiply<Operands::kHalf> : multiply<Operands::kBfloat>;
}

void WarpgroupProduct::run(const char* shared, int thread) const {
  const int lane = thread % kWarpSize;
  const int top = thread / kWarpSize % 4 * 16 + lane / 4;
  const auto row = [&](int lower) {
    return a_rows ? widen(operands, (*a_rows)[lower]) : swizzled_row(operands, shared, a, top + 8 * lower);
  };
  const std::array rows{row(0), row(1)};
  for (int i = 0; i < columns / 4; ++i) {
    const Row column =
        (b_is_transposed ? swizzled_column : swizzled_row)(operands, shared, b, i / 2 * 8 + lane % 4 * 2 + i % 2);
    for (int lower = 0; lower < 2; ++lower) {
      float& sum = sums[i / 2 * 4 + lower * 2 + i % 2];
      sum = emulator::accumulate(accumulate ? sum : 0, rows[lower], column);
    }
  }
}

}  // namespace glowplug::emulator
