#include "cpu/loops/window.h"

#include <algorithm>
#include <type_traits>

#include "cpu/loops/with_type.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/loops/window.cc"
#include <hwy/foreach_target.h>

#include "cpu/loops/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glowplug::cpu::HWY_NAMESPACE {
namespace {

// kWhole says that the last vector is not partial.
template <WindowKind kKind, int kPixels, int kVectors, bool kWhole>
HWY_INLINE void slide_tile(const WindowRun& run, int64_t first_pixel, int64_t first_channel) {
  const int64_t count = kWhole ? kLanes : run.channels - first_channel;
  const float* origin = reinterpret_cast<const float*>(run.input);
  const int64_t start = run.first.input + first_pixel * run.pixel_step + first_channel;
  RegisterTile<kPixels, kVectors> tile;
  tile.fill(splat(kKind == WindowKind::kMax ? -kInfinity : 0));
  for (const Tap& line : run.lines) {
    Tap tap{start + line.input, run.first.weight + first_channel + line.weight};
    for (int64_t left = run.line_length; left > 0; --left) {
      tile.for_each([&](Vector& sum, int pixel, int vector) GLOWPLUG_INLINE {
        const Vector x = load(origin + tap.input + pixel * run.pixel_step + vector * kLanes, count);
        if constexpr (kKind == WindowKind::kWeightedSum) {
          sum = hn::MulAdd(x, load(run.weights + tap.weight + vector * kLanes, count), sum);
        } else {
          sum = kKind == WindowKind::kMax ? maximum(sum, x) : hn::Add(sum, x);
        }
      });
      tap = {tap.input + run.tap_step.input, tap.weight + run.tap_step.weight};
    }
  }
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
void slide_plainly(const WindowRun& run) {
  for (int64_t pixel = 0; pixel < run.pixels; ++pixel) {
    for (int64_t channel = 0; channel < run.channels; ++channel) {
      run.out.row<T>(pixel)[channel] = pool<T>(run, run.first.input + pixel * run.pixel_step + channel);
    }
  }
}

}  // namespace

HWY_EXPORT(slide_floats);
WindowLoop window_loop(DType type) {
  if (type == DType::kFloat32) return HWY_DYNAMIC_POINTER(slide_floats);
  WindowLoop loop = nullptr;
  with_working_type(type, [&]<class T>(T) { loop = slide_plainly<T>; });
  return loop;
}

}  // namespace glowplug::cpu
#endif
