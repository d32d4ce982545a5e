#include "onnx/ops/fourier.h"

#include <bit>
#include <cmath>
#include <numbers>

namespace glowplug::importer {
namespace {

// Up to here one product with the whole matrix beats a split, and up to the second it beats a convolution.
constexpr int64_t kLongestUnsplit = 64;
constexpr int64_t kLongestDense = 512;

Complex times(const Complex& a, const Complex& b) {
  return {a.real * b.real - a.imaginary * b.imaginary, a.real * b.imaginary + a.imaginary * b.real};
}

// exp(sign * 2 pi i * steps / period). Whole turns are dropped while the steps are still exact.
Complex turn(const Expr& steps, const Dim& period, int sign) {
  const Expr angle = (steps % period).cast(DType::kFloat64) / period * (2 * std::numbers::pi * sign);
  return {cos(angle), sin(angle)};
}

Complex turns(const Lowering& c, const Dim& rows, const Dim& columns, const Dim& period, int sign) {
  return turn(c.iota(rows).unsqueeze(1) * c.iota(columns), period, sign);
}

Complex by_product(const Lowering& c, const Complex& x, int sign) {
  const Dim length = x.real.size(1);
  const auto [cosines, sines] = turns(c, length, length, length, sign);
  return {matmul(x.real, cosines) - matmul(x.imaginary, sines), matmul(x.real, sines) + matmul(x.imaginary, cosines)};
}

// Cooley and Tukey's: the row is a matrix, which is transformed down its columns and then along its rows.
Complex by_splitting(const Lowering& c, const Complex& x, int64_t height, int64_t width, int sign) {
  const Dim rows = x.real.size(0);
  const auto transposed = [&](const Complex& z, int64_t down, int64_t across) {
    return z.both([&](const Expr& e) {
      return e.reshape({rows, down, across}).transpose({0, 2, 1}).reshape({rows * across, down});
    });
  };
  Complex y = transform_rows(c, transposed(x, height, width), sign);
  y = times(y.both([&](const Expr& e) { return e.reshape({rows, width, height}); }),
            turns(c, width, height, height * width, sign));
  y = transform_rows(c, transposed(y, width, height), sign);
  return transposed(y, height, width).both([&](const Expr& e) { return e.reshape({rows, height * width}); });
}

// Bluestein's: a convolution with a chirp, of a length that splits well. One variant serves a range of lengths.
Complex by_convolution(const Lowering& c, const Complex& x, int sign) {
  const Dim length = x.real.size(1);
  const auto padded = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * c.assume.example(length))));
  c.expect_not_negative("the padding", padded - 2 * length);
  const Expr index = c.iota(length);
  const Expr distance = minimum(c.iota(padded), Dim(padded) - c.iota(padded)).unsqueeze(0);
  const Complex chirp = turn(index * index, 2 * length, sign);
  const Complex signal = times(x, chirp).both([&](const Expr& e) { return e.pad(1, 0, padded - length, e.like(0)); });
  const Complex spectrum =
      times(transform_rows(c, signal, -1), transform_rows(c, turn(distance * distance, 2 * length, -sign), -1));
  return times(transform_rows(c, spectrum, 1).both([&](const Expr& e) { return e.slice(1, 0, length) / Dim(padded); }),
               chirp);
}

}  // namespace

Complex transform_rows(const Lowering& c, const Complex& x, int sign) {
  const Dim length = x.real.size(1);
  if (length.is_constant() && length.constant() > kLongestUnsplit) {
    auto factor = static_cast<int64_t>(std::sqrt(length.constant()));
    while (length.constant() % factor != 0) --factor;
    if (factor > 1) return by_splitting(c, x, factor, length.constant() / factor, sign);
  }
  return c.assume.less(kLongestDense, length) ? by_convolution(c, x, sign) : by_product(c, x, sign);
}

}  // namespace glowplug::importer
