#include "cpu/loops/window.h"

#include <algorithm>
#include <type_traits>

#include "cpu/loops/with_type.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/loops/window.cc"
#include <hwy/foreach_target.h>

#include "cpu/loops/bundles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glowplug::cpu::HWY_NAMESPACE {
namespace {

// Calls add(weights) for each turn.
template <class Registers, class Add>
HWY_INLINE void take_turns(const WindowRun& run, Registers& tile, const Add& add) {
  const float* weights = reinterpret_cast<const float*>(run.weights);
  for (int64_t left = run.group;; weights += run.turn_step) {
    add(weights);
    if (HWY_LIKELY(--left == 0)) return;
    const auto lanes = hn::Iota(kIntegers, 0);
    const auto in_group = hn::Set(kIntegers, static_cast<int32_t>(run.group - 1));
    const auto before = hn::IndicesFromVec(kFloats, hn::BitwiseIfThenElse(in_group, hn::Add(lanes, in_group), lanes));
    tile.for_each([&](Vector& sum, int, int) GLOWPLUG_INLINE { sum = hn::TableLookupLanes(sum, before); });
  }
}

// kWhole says that the last vector is not partial.
template <WindowKind kKind, int kPixels, int kVectors, bool kWhole>
HWY_INLINE void slide_tile(const WindowRun& run, int64_t first_pixel, int64_t first_channel) {
  const int64_t count = kWhole ? kLanes : run.channels - first_channel;
  const float* origin = reinterpret_cast<const float*>(run.input);
  const int64_t start = run.first.input + first_pixel * run.pixel_step + first_channel;
  RegisterTile<kPixels, kVectors> tile;
  tile.fill(splat(kKind == WindowKind::kMax ? -kInfinity : 0));
  take_turns(run, tile, [&](const float* weights) GLOWPLUG_INLINE {
    for (const Tap& line : run.lines) {
      Tap tap{start + line.input, run.first.weight + first_channel + line.weight};
      for (int64_t left = run.line_length; left > 0; --left) {
        tile.for_each([&](Vector& sum, int pixel, int vector) GLOWPLUG_INLINE {
          const Vector x = load(origin + tap.input + pixel * run.pixel_step + vector * kLanes, count);
          if constexpr (kKind == WindowKind::kWeightedSum) {
            sum = hn::MulAdd(x, load(weights + tap.weight + vector * kLanes, count), sum);
          } else {
            sum = kKind == WindowKind::kMax ? maximum(sum, x) : hn::Add(sum, x);
          }
        });
        tap = {tap.input + run.tap_step.input, tap.weight + run.tap_step.weight};
      }
    }
  });
  if (kKind == WindowKind::kSum && run.kind == WindowKind::kMean) {
    const Vector taps = splat(static_cast<float>(run.lines.size() * run.line_length));
    tile.for_each([&](Vector& sum, int, int) GLOWPLUG_INLINE { sum = hn::Div(sum, taps); });
  }
  tile.finish(run.finish, run.out, first_pixel, first_channel, kVectors * count);
}

// Several pixels share each weight. A lone pixel needs more channels at once to hide the latency of its sums.
template <WindowKind kKind, int kPixels, int kVectors>
HWY_NOINLINE void slide_pixels(const WindowRun& run, int64_t pixel) {
  int64_t channel = 0;
  for (; channel + kVectors * kLanes <= run.channels; channel += kVectors * kLanes) {
    slide_tile<kKind, kPixels, kVectors, true>(run, pixel, channel);
  }
  for (; channel + kLanes <= run.channels; channel += kLanes) slide_tile<kKind, kPixels, 1, true>(run, pixel, channel);
  if (channel < run.channels) slide_tile<kKind, kPixels, 1, false>(run, pixel, channel);
}

template <WindowKind kKind>
void slide(const WindowRun& run) {
  int64_t pixel = 0;
  for (; pixel + 4 <= run.pixels; pixel += 4) slide_pixels<kKind, 4, HWY_REGISTERS / 8>(run, pixel);
  for (; pixel < run.pixels; ++pixel) slide_pixels<kKind, 1, 8>(run, pixel);
}

template <int kTaps, int kStride, bool kInside>
HWY_INLINE void slide_strip(const WindowRun& run, int64_t pixel, int64_t channel, int64_t begin, int64_t end) {
  RegisterTile<kStripPixels, 1> tile;
  tile.fill(splat(0));
  const int64_t step = run.tap_step.input;
  take_turns(run, tile, [&](const float* filters) GLOWPLUG_INLINE {
    for (const Tap& line : run.lines) {
      Bundle<kTaps> weights;
      GLOWPLUG_UNROLL
      for (int tap = 0; tap < kTaps; ++tap) {
        weights.parts[tap] = load(filters + line.weight + channel + tap * run.tap_step.weight);
      }
      int64_t position = run.first.input + line.input + pixel * run.pixel_step + channel;
      _Pragma("GCC unroll 32") for (int x = 0; x < (kStripPixels - 1) * kStride + kTaps; ++x, position += step) {
        if (!kInside && (x < begin || x >= end)) continue;
        const Vector input = load(reinterpret_cast<const float*>(run.input) + position);
        tile.for_each([&](Vector& sum, int place, int) GLOWPLUG_INLINE {
          const int tap = x - place * kStride;
          if (tap >= 0 && tap < kTaps) sum = hn::MulAdd(input, weights.parts[tap], sum);
        });
      }
    }
  });
  tile.finish(run.finish, run.out, pixel, channel, kLanes);
}

// Only the last lines of a window are new: the line of results before has read the others.
template <int kStride>
HWY_INLINE void ask_for_next_strip(const WindowRun& run, int64_t pixel, int64_t channel) {
  for (const Tap& line : run.lines.last(std::min<size_t>(kStride, run.lines.size()))) {
    const int64_t start = run.first.input + line.input + (pixel + kStripPixels + 1) * run.pixel_step + channel;
    GLOWPLUG_UNROLL
    for (int x = 0; x < kStripPixels * kStride; ++x) {
      prefetch(reinterpret_cast<uintptr_t>(run.input) + (start + x * run.tap_step.input) * kFloatBytes);
    }
  }
}

// The last strip, and the last vector of channels, overlap those before them.
template <int kTaps, int kStride>
void slide_strips(const WindowRun& shared, int64_t begin, int64_t end) {
  const WindowRun run = shared;  // which no store can change
  for (int64_t next = 0; next < run.pixels; next += kStripPixels) {
    const int64_t pixel = std::min(next, run.pixels - kStripPixels);
    const int64_t first = pixel * kStride;
    const bool inside = first >= begin && first + (kStripPixels - 1) * kStride + kTaps <= end;
    for (int64_t at = 0; at < run.channels; at += kLanes) {
      const int64_t channel = std::min(at, run.channels - kLanes);
      if (run.streams && at * kFloatBytes % kCacheLine == 0) ask_for_next_strip<kStride>(run, pixel, channel);
      inside ? slide_strip<kTaps, kStride, true>(run, pixel, channel, 0, 0)
             : slide_strip<kTaps, kStride, false>(run, pixel, channel, begin - first, end - first);
    }
  }
}

StripLoop strip_loop(int64_t line_length, int64_t stride, int64_t channels) {
  if (channels < kLanes || stride > 2) return nullptr;
  switch (line_length) {
    case 3: return stride == 1 ? slide_strips<3, 1> : slide_strips<3, 2>;
    case 5: return stride == 1 ? slide_strips<5, 1> : slide_strips<5, 2>;
    case 7: return stride == 1 ? slide_strips<7, 1> : nullptr;
    default: return nullptr;
  }
}

// Wider groups fill the vectors of a product.
bool can_mix_channels(int64_t group) { return group > 0 && kLanes / 2 % group == 0; }

void slide_floats(const WindowRun& run) {
  if (run.kind == WindowKind::kWeightedSum) return slide<WindowKind::kWeightedSum>(run);
  return run.kind == WindowKind::kMax ? slide<WindowKind::kMax>(run) : slide<WindowKind::kSum>(run);
}

}  // namespace
}  // namespace glowplug::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glowplug::cpu {
namespace {

template <class T>
T pool(const WindowRun& run, int64_t start) {
  using Limits = std::numeric_limits<T>;
  std::conditional_t<std::is_floating_point_v<T>, T, uint64_t> sum = 0;
  T largest = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  for (const Tap& line : run.lines) {
    for (int64_t tap = 0; tap < run.line_length; ++tap) {
      const T value = reinterpret_cast<const T*>(run.input)[start + line.input + tap * run.tap_step.input];
      sum += value;
      if (value > largest || value != value) largest = value;
    }
  }
  if (run.kind != WindowKind::kMean) return run.kind == WindowKind::kMax ? largest : static_cast<T>(sum);
  const auto taps = static_cast<T>(run.lines.size() * run.line_length);
  return taps == 0 ? Limits::quiet_NaN() : static_cast<T>(sum) / taps;
}

template <class T>
void weigh_plainly(const WindowRun& run, int64_t pixel) {
  using Sum = std::conditional_t<std::is_floating_point_v<T>, T, hwy::MakeUnsigned<T>>;  // which wraps
  const std::span sums(run.out.row<Sum>(pixel), run.channels);
  std::ranges::fill(sums, 0);
  for (const Tap& line : run.lines) {
    for (int64_t tap = 0; tap < run.line_length; ++tap) {
      const Sum* input = reinterpret_cast<const Sum*>(run.input) +
                         (run.first.input + pixel * run.pixel_step + line.input + tap * run.tap_step.input);
      const Sum* weights =
          reinterpret_cast<const Sum*>(run.weights) + (run.first.weight + line.weight + tap * run.tap_step.weight);
      for (size_t channel = 0; channel < sums.size(); ++channel) sums[channel] += input[channel] * weights[channel];
    }
  }
}

template <class T>
void slide_plainly(const WindowRun& run) {
  for (int64_t pixel = 0; pixel < run.pixels; ++pixel) {
    if (run.kind == WindowKind::kWeightedSum) {
      weigh_plainly<T>(run, pixel);
      continue;
    }
    for (int64_t channel = 0; channel < run.channels; ++channel) {
      run.out.row<T>(pixel)[channel] = pool<T>(run, run.first.input + pixel * run.pixel_step + channel);
    }
  }
}

}  // namespace

HWY_EXPORT(strip_loop);
StripLoop strip_loop(int64_t line_length, int64_t stride, int64_t channels) {
  return HWY_DYNAMIC_DISPATCH(strip_loop)(line_length, stride, channels);
}

HWY_EXPORT(can_mix_channels);
bool can_mix_channels(int64_t group) { return HWY_DYNAMIC_DISPATCH(can_mix_channels)(group); }

HWY_EXPORT(slide_floats);
WindowLoop window_loop(DType type) {
  if (type == DType::kFloat32) return HWY_DYNAMIC_POINTER(slide_floats);
  WindowLoop loop = nullptr;
  with_working_type(type, [&]<class T>(T) { loop = slide_plainly<T>; });
  return loop;
}

}  // namespace glowplug::cpu
#endif
