#include "cpu/kernels/packing.h"

#include <cstring>

#include "cpu/loops/elements.h"
#include "ir/interpreter.h"

namespace glowplug::cpu {
namespace {

Tensor in_working_type(const Tensor& tensor) {
  const DType type = working_type(tensor.dtype());
  if (type == tensor.dtype()) return tensor;
  // The cast needs aligned elements, which a file does not promise.
  const Tensor aligned(tensor.dtype(), tensor.extents());
  std::memcpy(aligned.data(), tensor.data(), tensor.bytes());
  Tensor converted(type, tensor.extents());
  const Tile in{static_cast<std::byte*>(aligned.data())};
  cast_loop(tensor.dtype(), type)(&in, {static_cast<std::byte*>(converted.data())}, 1, tensor.size());
  return converted;
}

}  // namespace

void pack_panel(const Matrices& matrices, const std::byte* first, int64_t first_row, int64_t rows, int64_t columns,
                int64_t element_bytes, Tile out) {
  if (out.pitch != columns * element_bytes) std::memset(out.data, 0, rows * out.pitch);
  for (int64_t row = 0; row < rows;) {
    const int64_t count = std::min(rows - row, matrices.depth.left_in_run(first_row + row));
    const Grid from{const_cast<std::byte*>(first) + matrices.depth.offset(first_row + row) * element_bytes,
                    matrices.depth.step() * element_bytes, matrices.column_stride * element_bytes};
    copy_grid(from, {out.from(row).data, out.pitch, element_bytes}, count, columns, element_bytes);
    row += count;
  }
}

void PanelLayout::pack(const Matrices& matrices, const std::byte* first, std::byte* packed, int64_t first_row) const {
  // Where rows are contiguous, a few of them serve every panel while they are in the cache.
  constexpr int64_t kRowsAtOnce = 16;
  const int64_t rows = matrices.column_stride == 1 && columns_ > kBandColumns ? kRowsAtOnce : depth_;
  for (int64_t row = 0; row < depth_; row += rows) {
    for (int64_t column = 0; column < columns_; column += width_) {
      pack_panel(matrices, first + column * matrices.column_stride * element_bytes_, first_row + row,
                 std::min(rows, depth_ - row), std::min(width_, columns_ - column), element_bytes_,
                 panels_in(packed, column).first.from(row));
    }
  }
}

std::optional<ConstantOperand> ConstantOperand::find(const KernelSource& source, DType type) {
  const ir::Operand& operand = source.region.operands[1];
  const ir::Buffer& buffer = source.schedule.buffers[operand.access.buffer];
  if (buffer.role != ir::Buffer::Role::kConstant || working_type(buffer.dtype) != type || is_sub_byte(buffer.dtype))
    return {};
  if (!operand.access.offset.is_constant() || !is_static(operand.access.strides)) return {};
  // The weights of a product repeat over batch axes, whose sizes may be anything.
  ir::Operand distinct = operand;
  const int batch_axes = source.region.anchor->is<ir::Product>() ? static_cast<int>(operand.shape.size()) - 2 : 0;
  for (int axis = 0; axis < batch_axes; ++axis) {
    if (operand.access.strides[axis] == 0) distinct.shape[axis] = 1;
  }
  if (!is_static(distinct.shape) || element_count(distinct.shape) == 0) return {};
  return ConstantOperand(source.weights, buffer.constant, Strided(source.schedule, distinct, {}));
}

const std::byte* ConstantOperand::packed(Extents layout, int64_t bytes,
                                         const std::function<void(const std::byte*, std::byte*)>& fill) const {
  layout.push_back(view_.offset);
  layout.insert(layout.end(), view_.extents.begin(), view_.extents.end());
  layout.insert(layout.end(), view_.strides.begin(), view_.strides.end());
  return store_->packed(constant_, layout, bytes, [&](std::byte* target) {
    const Tensor data = in_working_type(ir::evaluate_constant(constant_));
    fill(static_cast<const std::byte*>(data.data()) + bytes_of(data.dtype(), view_.offset), target);
  });
}

const std::byte* packed_panels(const ConstantOperand& operand, const Matrices& matrices, Packing packing) {
  const DType type = working_type(operand.view().dtype);
  const PanelLayout layout(panel_loop(type), type, matrices.depth.size(), matrices.columns);
  const int64_t batches = matrices.batches.size();
  return operand.packed({packing, batches}, batches * layout.bytes(), [&](const std::byte* first, std::byte* target) {
    for (int64_t batch = 0; batch < batches; ++batch) {
      layout.pack(matrices, first + matrices.batches.offset(batch) * layout.element_bytes(),
                  target + batch * layout.bytes());
    }
  });
}

}  // namespace glowplug::cpu
