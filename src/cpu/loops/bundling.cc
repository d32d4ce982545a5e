#include "cpu/loops/bundling.h"

#include <algorithm>

#include "cpu/loops/panel.h"

namespace glowplug::cpu {
namespace {

template <class T>
void bundle(const T* __restrict plain, T* __restrict bundled, int64_t bundles, int64_t width) {
  constexpr int64_t kRows = sizeof(uint32_t) / sizeof(T);
  for (; bundles > 0; --bundles, plain += kRows * width, bundled += kRows * width) {
    for (int64_t lane = 0; lane < width; ++lane) {
      for (int64_t row = 0; row < kRows; ++row) bundled[lane * kRows + row] = plain[row * width + lane];
    }
  }
}

}  // namespace

void bundle_rows(const std::byte* plain, std::byte* bundled, int64_t bundles, int64_t width, int64_t element_bytes) {
  if (element_bytes == 1) return bundle(plain, bundled, bundles, width);
  bundle(reinterpret_cast<const uint16_t*>(plain), reinterpret_cast<uint16_t*>(bundled), bundles, width);
}

void write_byte_corrections(Tile panel, int64_t depth, int64_t width, uint32_t* corrections) {
  std::fill_n(corrections, width, 0);
  for (int64_t row = 0; row < depth; ++row) {
    const int8_t* weights = panel.row<int8_t>(row);
    for (int64_t lane = 0; lane < width; ++lane, weights += 4) {
      corrections[lane] -= kByteBias * (weights[0] + weights[1] + weights[2] + weights[3]);
    }
  }
}

}  // namespace glowplug::cpu
