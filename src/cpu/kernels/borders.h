#pragma once

#include <span>

#include "cpu/kernels/staging.h"

namespace glowplug::cpu {

struct Positions {
  int64_t begin;
  int64_t end;
};

// Where along an axis a tap is in the image, if at the first position it lies `before` pixels before it.
Positions positions_inside(int64_t pixels, int64_t before, int64_t stride);

// Lets a convolution read an image that has no margins. Each tap gets its own list of row offsets, in which the pixels
// that would leave the image lead to zeros.
class Borders {
 public:
  // Shapes are [N, C, spatial...].
  Borders(const Strided& image, const Extents& filters, const Extents& result, const ir::Sliding& sliding,
          const Extents& pads);

  int64_t taps() const { return std::ssize(taps_); }
  std::span<const std::byte> zeros() const { return std::as_bytes(std::span(zeros_)); }

  // `lists` starts with the plain offsets of `rows` pixels from `origin`, and has room for a list every `pitch`.
  void list_offsets(const std::byte* origin, int64_t first_row, int64_t rows, int64_t* lists, int64_t pitch) const;

 private:
  struct Tap {
    int64_t offset = 0;
    std::vector<Positions> inside;  // by spatial axis: the positions at which the tap is in the image
  };

  int64_t element_bytes_;
  Extents positions_;
  std::vector<Tap> taps_;
  std::vector<double> zeros_;
};

}  // namespace glowplug::cpu
