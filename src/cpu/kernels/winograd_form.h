#pragma once

#include <array>

#include "cpu/kernels/packing.h"
#include "cpu/loops/winograd.h"

namespace glowplug::cpu {

// How results are cut into patches along one spatial axis, and the filter into pieces. A piece adds to the depth of
// the products, as a channel does.
struct PatchAxis {
  int64_t side = 1;  // of a patch's results and of a piece: kResultSide if the axis is transformed
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;

  int64_t terms() const { return side == 1 ? 1 : kPatchSide; }
  int64_t pieces() const { return divide_up(taps, side); }
  // A patch's results lie a dilation apart, so this many patches together cover a stretch with no gaps.
  int64_t interleaved() const { return side == 1 ? 1 : dilation; }
  int64_t stretch() const { return side * interleaved(); }
  int64_t patches(int64_t results) const { return divide_up(results, stretch()) * interleaved(); }
  int64_t first_result(int64_t patch) const { return patch / interleaved() * stretch() + patch % interleaved(); }
};

// Winograd's method along a convolution's last spatial axis, the one before it, or both.
struct WinogradForm {
  enum Axis : uint8_t { kZ, kY, kX, kAxes };
  using PerAxis = std::array<int64_t, kAxes>;

  std::array<PatchAxis, kAxes> axes;
  int64_t channels = 0;
  int64_t filters = 0;

  // The values from `first` on, after `filler` for each axis that the convolution lacks.
  static PerAxis per_axis(const Extents& values, size_t first, int64_t filler);

  int64_t terms() const { return axes[kY].terms() * axes[kX].terms(); }
  int64_t depth() const { return axes[kZ].pieces() * axes[kY].pieces() * axes[kX].pieces() * channels; }
  int64_t patches(const Extents& result) const;
  PanelLayout layout() const { return {DType::kFloat32, depth(), filters}; }
  int64_t term_bytes() const { return odd_pitch(layout().bytes()); }
  WinogradLoops loops() const { return winograd_loops(terms()); }

  // Calls visit(first tap along each axis) for each piece, in the order of the depth.
  template <class Visit>
  void for_each_piece(const Visit& visit) const {
    for (int64_t z = 0; z < axes[kZ].taps; ++z) {
      for (int64_t y = 0; y < axes[kY].taps; y += axes[kY].side) {
        for (int64_t x = 0; x < axes[kX].taps; x += axes[kX].side) visit(PerAxis{z, y, x});
      }
    }
  }
};

// The fastest form at these sizes. None if the direct sum is faster still.
std::optional<WinogradForm> choose_winograd(const ir::Region& region, const ConstantOperand& filters,
                                            std::span<const int64_t> symbols);

// A packed matrix for each term, WinogradForm::term_bytes() apart.
const std::byte* winograd_filters(const WinogradForm& form, const ConstantOperand& filters);

std::unique_ptr<Task> plan_winograd(const ir::Schedule& schedule, const ir::Region& region, const WinogradForm& form,
                                    const ConstantOperand& filters, Planner& planner);

}  // namespace glowplug::cpu
