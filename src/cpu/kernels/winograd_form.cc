#include "cpu/kernels/winograd_form.h"

#include "cpu/kernels/convolution.h"

namespace glowplug::cpu {
namespace {

using enum WinogradForm::Axis;

// With fewer channels, the error of the transforms is more than that of the short direct sum.
constexpr int64_t kLeastChannels = 16;
static_assert(kLeastChannels >= kLeastUncopiedChannels, "only those are sure to come with their channels last");
// The transformed filters are larger, and need this many uses to pay for their way from memory.
constexpr int64_t kLeastPatches = 8;
constexpr int64_t kLeastPatchesBesideAmx = 18;
// What a transform costs for each term and channel, in multiply-adds.
constexpr double kTransformCost = 10;
// Patches that interleave along a line must fit one block.
constexpr int64_t kMostInterleaved = 16;

double cost_of(const WinogradForm& form, const Extents& result) {
  const auto depth = static_cast<double>(form.depth());
  const auto filters = static_cast<double>(form.filters);
  return static_cast<double>(form.patches(result) * form.terms()) *
         (depth * filters + kTransformCost * (depth + filters));
}

// It passes over the taps that fall outside the image.
double direct_cost(const ir::Region& region, const WinogradForm& form, const Extents& result,
                   std::span<const int64_t> symbols) {
  const auto image = WinogradForm::per_axis(evaluate(region.operands[0].shape, symbols), kFirstSpatialAxis, 1);
  const auto pads = WinogradForm::per_axis(evaluate(region.anchor->as<ir::Convolution>()->sliding.pads, symbols), 0, 0);
  const auto results = WinogradForm::per_axis(result, kFirstSpatialAxis, 1);
  auto cost = static_cast<double>(result[0] * form.channels * form.filters);
  for (const int axis : {kZ, kY, kX}) {
    const PatchAxis& along = form.axes[axis];
    int64_t uses = 0;
    for (int64_t tap = 0; tap < along.taps; ++tap) {
      const auto [begin, end] = positions_inside(image[axis], pads[axis] - tap * along.dilation, along.stride);
      uses += std::min(end, results[axis]) - std::min(begin, results[axis]);
    }
    cost *= static_cast<double>(uses);
  }
  return cost;
}

}  // namespace

WinogradForm::PerAxis WinogradForm::per_axis(const Extents& values, size_t first, int64_t filler) {
  PerAxis all{filler, filler, filler};
  for (size_t index = first; index < values.size(); ++index) all.at(kAxes + index - values.size()) = values[index];
  return all;
}

int64_t WinogradForm::patches(const Extents& result) const {
  const PerAxis sizes = per_axis(result, kFirstSpatialAxis, 1);
  return result[0] * sizes[kZ] * axes[kY].patches(sizes[kY]) * axes[kX].patches(sizes[kX]);
}

std::optional<WinogradForm> choose_winograd(const ir::Region& region, const ConstantOperand& filters,
                                            std::span<const int64_t> symbols) {
  const auto& [sliding, groups] = *region.anchor->as<ir::Convolution>();
  const Extents& shape = filters.view().extents;
  if (groups != 1 || filters.view().dtype != DType::kFloat32 || shape[kChannelAxis] < kLeastChannels ||
      sliding.strides.size() > kAxes) {
    return {};
  }
  WinogradForm form{.channels = shape[kChannelAxis], .filters = shape[0]};
  for (const int axis : {kZ, kY, kX}) {
    form.axes[axis] = {.taps = WinogradForm::per_axis(shape, kFirstSpatialAxis, 1)[axis],
                       .stride = WinogradForm::per_axis(sliding.strides, 0, 1)[axis],
                       .dilation = WinogradForm::per_axis(sliding.dilations, 0, 1)[axis]};
  }
  const auto can_transform = [](const PatchAxis& axis) {
    return axis.side == 1 || (axis.stride == 1 && axis.taps > 1);
  };
  // The matrix unit gains more on the direct sum than one axis can.
  const bool has_amx = amx_loop(DType::kFloat32, false).has_value();
  const Extents result = evaluate(region.domain, symbols);
  std::optional<WinogradForm> best;
  double least = direct_cost(region, form, result, symbols);
  for (const auto& [down, across] : {std::pair(kResultSide, kResultSide), {1, kResultSide}, {kResultSide, 1}}) {
    form.axes[kY].side = down;
    form.axes[kX].side = across;
    if (!std::ranges::all_of(form.axes, can_transform) || form.axes[kX].interleaved() > kMostInterleaved ||
        form.patches(result) < (has_amx ? kLeastPatchesBesideAmx : kLeastPatches) || (has_amx && down != across)) {
      continue;
    }
    if (const double cost = cost_of(form, result); cost < least) std::tie(least, best) = std::pair(cost, form);
  }
  return best;
}

const std::byte* winograd_filters(const WinogradForm& form, const ConstantOperand& filters) {
  const auto& [_, down, across] = form.axes;
  const auto fill = [&](const std::byte* first, std::byte* target) {
    const Strided& view = filters.view();
    const PanelLayout layout = form.layout();
    const auto transform = form.loops().transform_filters;
    const Matrices matrices{{}, view.space(axis_range(kChannelAxis, view.rank())), form.filters, view.strides[0]};
    const int64_t taps = matrices.depth.size() / form.channels;
    std::vector<float> room((matrices.depth.size() + 1) * layout.width());
    const Tile rows{reinterpret_cast<std::byte*>(room.data()), layout.width() * kFloatBytes};
    const float* zeros = rows.row<float>(matrices.depth.size());
    for (int64_t column = 0; column < form.filters; column += layout.width()) {
      pack_panel(matrices, first + column * matrices.column_stride * kFloatBytes, 0, matrices.depth.size(),
                 std::min(layout.width(), form.filters - column), kFloatBytes, rows);
      Tile panel = layout.panels_in(target, column).first;
      form.for_each_piece([&](WinogradForm::PerAxis start) {
        for (int64_t channel = 0; channel < form.channels; ++channel, panel = panel.from(1)) {
          Patch piece;
          auto* tap = piece.data();
          for (int64_t y = start[kY]; y < start[kY] + down.side; ++y) {
            const Tile line = rows.from(channel * taps + (start[kZ] * down.taps + y) * across.taps);
            for (int64_t x = start[kX]; x < start[kX] + across.side; ++x)
              *tap++ = y < down.taps && x < across.taps ? line.row<float>(x) : zeros;
          }
          transform(piece, {panel.data, form.term_bytes()}, layout.width());
        }
      });
    }
  };
  return filters.packed({kWinogradPanels, down.side, across.side}, form.terms() * form.term_bytes(), fill);
}

}  // namespace glowplug::cpu
