// Views and Concat, as copies between strided arrays.
#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "ir/interpreter/compute.h"
#include "ir/interpreter/elements.h"

namespace glowplug::ir::interpreter {
namespace {

struct Strided {
  const Tensor& tensor;
  int64_t offset;
  Extents strides;
};

struct Axis {
  int64_t extent = 1;
  int64_t source_stride = 1;
  int64_t target_stride = 1;
};

// Leaves out axes of size 1, and merges neighbours that are contiguous on both sides.
std::vector<Axis> merged_axes(const Extents& extents, const Strided& source, const Strided& target) {
  std::vector<Axis> axes;
  for (size_t i = 0; i < extents.size(); ++i) {
    if (extents[i] == 1) continue;
    Axis axis{extents[i], source.strides[i], target.strides[i]};
    if (!axes.empty() && axes.back().source_stride == axis.extent * axis.source_stride &&
        axes.back().target_stride == axis.extent * axis.target_stride) {
      axis.extent *= axes.back().extent;
      axes.pop_back();
    }
    axes.push_back(axis);
  }
  return axes;
}

// Works in square tiles, so that a transpose uses each cache line fully while it is loaded.
template <int64_t kBytes>
void copy_plane(const std::byte* source, std::byte* target, Axis rows, Axis columns) {
  constexpr int64_t kTile = 32;
  for (int64_t top = 0; top < rows.extent; top += kTile) {
    for (int64_t left = 0; left < columns.extent; left += kTile) {
      const int64_t width = std::min(kTile, columns.extent - left);
      for (int64_t row = top; row < std::min(top + kTile, rows.extent); ++row) {
        for (int64_t column = left; column < left + width; ++column) {
          std::memcpy(target + (row * rows.target_stride + column * columns.target_stride) * kBytes,
                      source + (row * rows.source_stride + column * columns.source_stride) * kBytes, kBytes);
        }
      }
    }
  }
}

void copy_plane(int64_t bytes, const std::byte* source, std::byte* target, Axis rows, Axis columns) {
  if (columns.source_stride == 1 && columns.target_stride == 1) {
    for (int64_t row = 0; row < rows.extent; ++row) {
      std::memcpy(target + row * rows.target_stride * bytes, source + row * rows.source_stride * bytes,
                  columns.extent * bytes);
    }
    return;
  }
  switch (bytes) {
    case 1: return copy_plane<1>(source, target, rows, columns);
    case 2: return copy_plane<2>(source, target, rows, columns);
    case 4: return copy_plane<4>(source, target, rows, columns);
    default: return copy_plane<8>(source, target, rows, columns);
  }
}

Axis take(std::vector<Axis>& axes, std::vector<Axis>::iterator which) {
  const Axis axis = *which;
  axes.erase(which);
  return axis;
}

void copy_bytes(const Extents& extents, const Strided& source, const Strided& target) {
  std::vector<Axis> axes = merged_axes(extents, source, target);
  const Axis columns = axes.empty() ? Axis{} : take(axes, axes.end() - 1);
  const auto densest =
      std::ranges::min_element(axes, {}, [](const Axis& axis) { return std::abs(axis.source_stride); });
  const Axis rows = axes.empty() ? Axis{} : take(axes, densest);
  Extents planes;
  for (const Axis& axis : axes) planes.push_back(axis.extent);
  const auto bytes = static_cast<int64_t>(bytes_of(source.tensor.dtype()));
  for_each_index(planes, [&](const Extents& index) {
    int64_t from = source.offset;
    int64_t to = target.offset;
    for (size_t i = 0; i < axes.size(); ++i) {
      from += index[i] * axes[i].source_stride;
      to += index[i] * axes[i].target_stride;
    }
    copy_plane(bytes, static_cast<const std::byte*>(source.tensor.data()) + from * bytes,
               static_cast<std::byte*>(target.tensor.data()) + to * bytes, rows, columns);
  });
}

void copy(const Extents& extents, const Strided& source, const Strided& target) {
  if (element_count(extents) == 0) return;
  const DType dtype = source.tensor.dtype();
  if (dtype != DType::kString && bits_of(dtype) >= 8) return copy_bytes(extents, source, target);
  for_each_index(extents, [&](const Extents& index) {
    copy_element(source.tensor, source.offset + offset_of(index, source.strides), target.tensor,
                 target.offset + offset_of(index, target.strides));
  });
}

Strided whole(const Tensor& tensor) { return {tensor, 0, strides_of(tensor.extents())}; }

}  // namespace

void run(const Transpose& transpose, const Work& work) {
  Strided view = whole(work.operands[0]);
  const Extents strides = view.strides;
  std::ranges::transform(transpose.order, view.strides.begin(), [&](int axis) { return strides[axis]; });
  copy(work.result.extents(), view, whole(work.result));
}

void run(const Slice& slice, const Work& work) {
  Strided view = whole(work.operands[0]);
  view.offset = offset_of(evaluate(slice.starts, work.symbols), view.strides);
  for (int axis = 0; axis < work.result.rank(); ++axis) {
    if (work.result.extents()[axis] > 1) view.strides[axis] *= slice.steps[axis];
  }
  copy(work.result.extents(), view, whole(work.result));
}

void run(const Broadcast& /*broadcast*/, const Work& work) {
  Strided view = whole(work.operands[0]);
  for (int axis = 0; axis < work.result.rank(); ++axis) {
    if (view.tensor.extents()[axis] == 1) view.strides[axis] = 0;
  }
  copy(work.result.extents(), view, whole(work.result));
}

void run(const Concat& concat, const Work& work) {
  Strided place = whole(work.result);
  for (const Tensor& part : work.operands) {
    copy(part.extents(), whole(part), place);
    place.offset += part.extents()[concat.axis] * place.strides[concat.axis];
  }
}

}  // namespace glowplug::ir::interpreter
