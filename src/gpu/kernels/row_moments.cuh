// A layer norm's statistics, on their way from the product that makes its rows to the products that use them.
// For each row, memory holds the sum and the sum of squares of every 32 columns. A row belongs to a quad of threads.
#pragma once

#include "element.cuh"

DEVICE float sum_over_quad(float x) {
  x += shuffle_xor(x, 1);
  return x + shuffle_xor(x, 2);
}

// The whole warp calls this. Each thread has 8 columns.
DEVICE Pack<float, 2> partial_moments(const Pack<float, 8>& values) {
  float sum = 0;
  float squares = 0;
  UNROLL for (int i = 0; i < 8; ++i) sum += values[i], squares += values[i] * values[i];
  return {{sum_over_quad(sum), sum_over_quad(squares)}};
}

template <class Norm>
class MomentsFetch {
  static constexpr int kParts = Norm::kWidth / 32;
  static constexpr int kAtOnce = kParts % 8 == 0 ? 2 : 1;
  static constexpr int kTurns = ceil_div(kParts, 4 * kAtOnce);

 public:
  DEVICE void start(const float* row) {
    UNROLL for (int turn = 0; turn < kTurns; ++turn) {
      const int part = (turn * 4 + threadIdx.x % 4) * kAtOnce;
      parts_[turn] = {};
      if (kParts % 4 == 0 || part < kParts) parts_[turn] = load<2 * kAtOnce>(row + 2 * part);
    }
  }

  // The whole warp calls this.
  DEVICE RowMoments finish(const Reporter& reporter) const {
    float sum = 0;
    float squares = 0;
    UNROLL for (int i = 0; i < kTurns * kAtOnce; ++i) {
      sum += parts_[i / kAtOnce][i % kAtOnce * 2];
      squares += parts_[i / kAtOnce][i % kAtOnce * 2 + 1];
    }
    const float mean = Norm::kCentred ? sum_over_quad(sum) * (1.0F / Norm::kWidth) : 0.0F;
    const float variance = sum_over_quad(squares) * (1.0F / Norm::kWidth) - mean * mean + Norm::epsilon();
    // Beyond 16 deviations from zero, fp16 keeps too little of a row's spread. Within, this variance is exact enough.
    if (mean * mean > 256 * variance) reporter.status->overflow = reporter.kernel;
    return {mean, quick_inverse_root(variance)};
  }

 private:
  Stored<float, 2 * kAtOnce> parts_[kTurns + 1];  // C++ has no empty arrays
};
