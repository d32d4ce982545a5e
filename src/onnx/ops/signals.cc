#include <numbers>

#include "onnx/ops/families.h"
#include "onnx/ops/fourier.h"

namespace glowplug::importer {
namespace {

// A weak frequency beside a strong one would drown in fp32's rounding, so all of this is computed in fp64.
constexpr DType kWide = DType::kFloat64;

// [..., samples, 1 or 2] -> [rows, length], cropped or padded with zeros.
Complex as_rows(const Lowering& c, const Expr& signal, const Dim& length) {
  const int64_t parts = c.assume.pin(signal.size(-1));
  require(parts == 1 || parts == 2, "the last axis has size {}, expected 1 (real) or 2 (complex)", parts);
  const int leading = signal.rank() - 2;
  const Expr rows = signal.cast(kWide).regroup(0, leading, {element_count(part_of(signal.shape(), 0, leading))});
  const Expr fitted = rows.pad(1, 0, length - rows.size(1), rows.like(0));
  const Expr real = fitted.at(2, 0);
  return {real, parts == 2 ? fitted.at(2, 1) : real.like(0).broadcast(real.shape())};
}

Expr forward(const Lowering& c, const Expr& signal, const Dim& length) {
  const auto [real, imaginary] = transform_rows(c, as_rows(c, signal, length), -1);
  return stack({real, imaginary}, 2).slice(1, 0, c.node.flag("onesided") ? floor_div(length, 2) + 1 : length);
}

Expr backward(const Lowering& c, const Expr& spectrum, const Dim& length) {
  Complex rows = as_rows(c, spectrum, length);
  if (c.node.flag("onesided")) {
    // Each frequency also stands for its mirror image, which adds as much again to the real part.
    const Expr doubled = c.iota(length) * 2;
    const Expr copies = where(equal(doubled % length, 0), 1, (doubled < length).cast(kWide) * 2);
    rows = rows.both([&](const Expr& part) { return part * copies; });
  }
  const auto [real, imaginary] = transform_rows(c, rows, 1);
  return (c.node.flag("onesided") ? real.unsqueeze(2) : stack({real, imaginary}, 2)) / length;
}

Expr shaped_like(const Lowering& c, const Expr& rows, const Expr& signal) {
  return rows.regroup(0, 1, part_of(signal.shape(), 0, signal.rank() - 2)).cast(c.input(0).dtype());
}

void dft(Lowering& c) {
  const Expr x = c.input(0);
  const int axis =
      normalize_axis(c.node.has_input(2) ? c.assume.pin(c.size(2)) : c.node.get<int64_t>("axis", -2), x.rank());
  require(axis < x.rank() - 1, "the last axis holds the real and imaginary parts, and cannot be transformed");
  const bool is_inverse = c.node.flag("inverse");
  const Dim length = c.node.has_input(1)                     ? c.size(1)
                     : is_inverse && c.node.flag("onesided") ? 2 * (x.size(axis) - 1)
                                                             : x.size(axis);
  c.expect_not_negative("the length less one", length - 1);
  const Expr signal = x.move_axis(axis, -2);
  c.set(shaped_like(c, is_inverse ? backward(c, signal, length) : forward(c, signal, length), signal)
            .move_axis(-2, axis));
}

void stft(Lowering& c) {
  const Expr signal = c.input(0).rank() == 2 ? c.input(0).unsqueeze(2) : c.input(0, 3);
  const Dim step = c.size(1);
  const Dim length = c.node.has_input(3) ? c.size(3) : c.node.has_input(2) ? c.input(2, 1).size(0) : signal.size(1);
  require(c.assume.less(0, step) && c.assume.less(0, length), "frame_step and frame_length must be 1 or more");
  c.expect_not_negative("the signal's length less a frame's", signal.size(1) - length);
  const Expr starts = c.iota(floor_div(signal.size(1) - length, step) + 1) * step;
  Expr frames = signal.take(1, starts.unsqueeze(1) + c.iota(length)).cast(kWide);
  if (c.node.has_input(2)) frames = frames * c.input(2, 1).cast(kWide).unsqueeze(1);
  c.set(shaped_like(c, forward(c, frames, length), frames));
}

void cosine_window(Lowering& c, double a0, double a1, double a2) {
  const Dim size = c.size(0);
  const Expr angle = c.iota(size).cast(kWide) * (2 * std::numbers::pi) / (c.node.flag("periodic") ? size : size - 1);
  c.set((a0 - a1 * cos(angle) + a2 * cos(2 * angle)).cast(c.dtype("output_datatype", DType::kFloat32)));
}

void mel_weight_matrix(Lowering& c) {
  const Dim bands = c.size(0);
  const Dim length = c.size(1);
  // The mel scale is proportional to this logarithm.
  const auto pitch = [&](size_t index) { return ln(1 + c.input(index).scalar().cast(kWide) / 700); };
  const Expr hertz = 700 * (exp(c.iota(bands + 2).cast(kWide) * ((pitch(4) - pitch(3)) / (bands + 2)) + pitch(3)) - 1);
  const Expr edges = floor(hertz * (length + 1) / c.input(2).scalar().cast(kWide));
  const Expr low = edges.slice(0, 0, bands);
  const Expr peak = edges.slice(0, 1, bands);
  const Expr high = edges.slice(0, 2, bands);
  const Expr bin = c.iota(floor_div(length, 2) + 1).cast(kWide).unsqueeze(1);
  const Expr slope = where(bin < peak, (bin - low) / (peak - low), (high - bin) / (high - peak));
  c.set(where(equal(bin, peak), 1, maximum(slope, 0)).cast(c.dtype("output_datatype", DType::kFloat32)));
}

}  // namespace

void add_signals(Registry& registry) {
  registry.add("DFT", dft);
  registry.add("STFT", stft);
  registry.add("HannWindow", [](Lowering& c) { cosine_window(c, 0.5, 0.5, 0); });
  registry.add("HammingWindow", [](Lowering& c) { cosine_window(c, 25.0 / 46, 21.0 / 46, 0); });
  registry.add("BlackmanWindow", [](Lowering& c) { cosine_window(c, 0.42, 0.5, 0.08); });
  registry.add("MelWeightMatrix", mel_weight_matrix);
}

}  // namespace glowplug::importer
