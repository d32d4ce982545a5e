#pragma once

#include <span>

#include "core/dtype.h"
#include "cpu/loops/finish.h"

// The inner loop of pooling, and of convolution that is depthwise or has narrow groups, over adjacent channels.
namespace glowplug::cpu {

enum class WindowKind : uint8_t { kWeightedSum, kSum, kMean, kMax };

// Offsets, in elements.
struct Tap {
  int64_t input = 0;
  int64_t weight = 0;
};

// Output pixels in a line whose windows have the same taps inside the input. Those form lines too.
struct WindowRun {
  WindowKind kind = WindowKind::kSum;
  const std::byte* input = nullptr;
  const std::byte* weights = nullptr;
  Tap first;                   // added to every tap
  std::span<const Tap> lines;  // the first tap of each
  int64_t line_length = 0;
  Tap tap_step;
  int64_t pixels = 0;
  int64_t pixel_step = 0;
  int64_t channels = 0;
  // Channels that a convolution mixes. It takes a turn for each, with weights of its own. Before a turn, each sum moves
  // to the next channel of its group.
  int64_t group = 1;
  int64_t turn_step = 0;  // of the weights
  Finish finish;
  Tile out;              // a row for each pixel
  bool streams = false;  // the input is too large to be in the cache
};

using WindowLoop = void (*)(const WindowRun& run);

// Whether the fp32 loops can mix groups of this many channels.
bool can_mix_channels(int64_t group);

// For a working type.
WindowLoop window_loop(DType type);

// The usual depthwise filters in fp32, with no dilation along the line. Each input is loaded once for all its taps, and
// the run's pixels may have taps outside the line: `first` is where the first pixel's first tap would lie, and only the
// inputs that are from `begin` to `end` steps after it exist.
using StripLoop = void (*)(const WindowRun& run, int64_t begin, int64_t end);
inline constexpr int kStripPixels = 7;  // the fewest in a run

// Null if there is none for these sizes.
StripLoop strip_loop(int64_t line_length, int64_t stride, int64_t channels);

}  // namespace glowplug::cpu
