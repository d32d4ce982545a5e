#include "cpu/kernels/borders.h"

#include <algorithm>

#include "cpu/kernels/convolution.h"

namespace glowplug::cpu {

Positions positions_inside(int64_t pixels, int64_t before, int64_t stride) {
  return {divide_up(std::max<int64_t>(before, 0), stride), divide_up(std::max<int64_t>(pixels + before, 0), stride)};
}

Borders::Borders(const Strided& image, const Extents& filters, const Extents& result, const ir::Sliding& sliding,
                 const Extents& pads)
    : element_bytes_(static_cast<int64_t>(bytes_of(image.dtype))),
      positions_(result.begin() + kFirstSpatialAxis, result.end()),
      taps_(1),
      zeros_(filters[kChannelAxis]) {
  for (size_t spatial = 0; spatial < positions_.size(); ++spatial) {
    const size_t axis = kFirstSpatialAxis + spatial;
    std::vector<Tap> finer;
    for (const Tap& tap : taps_) {
      for (int64_t index = 0; index < filters[axis]; ++index) {
        const int64_t shift = index * sliding.dilations[spatial];
        Tap& next = finer.emplace_back(tap);
        next.offset += shift * image.strides[axis];
        next.inside.push_back(positions_inside(image.extents[axis], pads[spatial] - shift, sliding.strides[spatial]));
      }
    }
    taps_ = std::move(finer);
  }
}

void Borders::list_offsets(const std::byte* origin, int64_t first_row, int64_t rows, int64_t* lists,
                           int64_t pitch) const {
  const int64_t to_zeros =
      (reinterpret_cast<intptr_t>(zeros_.data()) - reinterpret_cast<intptr_t>(origin)) / element_bytes_;
  for (int64_t tap = 1; tap < taps(); ++tap) std::copy_n(lists, rows, lists + tap * pitch);
  const int64_t width = positions_.back();
  for (int64_t row = 0; row < rows;) {
    const int64_t x = (first_row + row) % width;
    const int64_t line = (first_row + row) / width;
    const int64_t count = std::min(rows - row, width - x);
    int64_t* list = lists + row;
    for (const Tap& tap : taps_) {
      bool has_line = true;
      for (int64_t axis = std::ssize(positions_) - 2, rest = line; axis >= 0; rest /= positions_[axis--]) {
        const int64_t position = rest % positions_[axis];
        has_line &= position >= tap.inside[axis].begin && position < tap.inside[axis].end;
      }
      const auto place = [&](int64_t position) { return list + std::clamp<int64_t>(position - x, 0, count); };
      std::fill(list, has_line ? place(tap.inside.back().begin) : list + count, to_zeros - tap.offset);
      std::fill(place(tap.inside.back().end), list + count, to_zeros - tap.offset);
      list += pitch;
    }
    row += count;
  }
}

}  // namespace glowplug::cpu
