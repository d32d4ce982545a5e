#include "cpu/kernels/packing.h"

#include <array>
#include <cstring>

#include "core/mapped_pages.h"
#include "cpu/constants.h"
#include "cpu/loops/bundling.h"
#include "cpu/loops/folds.h"

namespace glowplug::cpu {
namespace {

constexpr int64_t kBundlesAtOnce = 64;

// As pack_panel. The last bundle is padded with zeros.
void pack_few_bundles(const Matrices& matrices, const std::byte* first, int64_t first_row, int64_t rows,
                      int64_t columns, Tile out) {
  const int64_t size = kFloatBytes / matrices.bundle;
  const int64_t bundles = divide_up(rows, matrices.bundle);
  const int64_t width = out.pitch / kFloatBytes;
  // Where a column is contiguous, its bundles are there already.
  if (matrices.depth.step() == 1 && matrices.depth.left_in_run(first_row) >= rows && rows % matrices.bundle == 0 &&
      columns == width) {
    const Grid from{const_cast<std::byte*>(first) + matrices.depth.offset(first_row) * size, kFloatBytes,
                    matrices.column_stride * size};
    return copy_grid(from, {out.data, out.pitch, kFloatBytes}, bundles, columns, kFloatBytes);
  }
  alignas(kCacheLine) std::array<std::byte, kBundlesAtOnce * kBandColumns * kFloatBytes> room;
  const Tile plain{room.data(), width * size};
  pack_panel(matrices, first, first_row, rows, columns, size, plain);
  std::fill(plain.from(rows).data, plain.from(bundles * matrices.bundle).data, std::byte{0});
  bundle_rows(plain.data, out.data, bundles, width, size);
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

void PanelLayout::pack_bundles(const Matrices& matrices, const std::byte* first, std::byte* packed) const {
  const int64_t size = element_bytes_ / matrices.bundle;
  // Runs that fill their bundles can be copied together.
  const int64_t run = matrices.run % matrices.bundle == 0 ? matrices.depth.size() : matrices.run;
  for (int64_t column = 0; column < columns_; column += width_) {
    const Tile panel = panels_in(packed, column).first;
    for (int64_t row = 0, done = 0; row < matrices.depth.size();) {
      const int64_t rows = std::min(kBundlesAtOnce * matrices.bundle, run - row % run);
      pack_few_bundles(matrices, first + column * matrices.column_stride * size, row, rows,
                       std::min(width_, columns_ - column), panel.from(done));
      row += rows;
      done += divide_up(rows, matrices.bundle);
    }
    if (!is_biased_) continue;
    write_byte_corrections(panel, depth_, width_, first_addends(packed, column).addends[0].row<uint32_t>(0));
  }
}

void PanelLayout::pack(const Matrices& matrices, const std::byte* first, std::byte* packed, int64_t first_row) const {
  if (matrices.bundle > 1) return pack_bundles(matrices, first, packed);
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
  if (buffer.role != ir::Buffer::Role::kConstant) return {};
  if (!operand.access.offset.is_constant() || !is_static(operand.access.strides)) return {};
  // The weights of a product repeat over batch axes, whose sizes may be anything.
  ir::Operand distinct = operand;
  const int batch_axes = source.region.anchor->is<ir::Product>() ? static_cast<int>(operand.shape.size()) - 2 : 0;
  for (int axis = 0; axis < batch_axes; ++axis) {
    if (operand.access.strides[axis] == 0) distinct.shape[axis] = 1;
  }
  if (!is_static(distinct.shape) || element_count(distinct.shape) == 0) return {};
  Strided view(source.schedule, distinct, {});
  view.dtype = type;
  return ConstantOperand(source.weights, buffer.constant, std::move(view));
}

const std::byte* ConstantOperand::packed(Extents layout, int64_t bytes,
                                         const std::function<void(const std::byte*, std::byte*)>& fill) const {
  layout.insert(layout.end(), {static_cast<int64_t>(view_.dtype), view_.offset});
  layout.append_range(view_.extents);
  layout.append_range(view_.strides);
  return store_->packed(constant_, layout, bytes, [&](std::byte* target) {
    const Tensor data = constant_data(constant_, view_.dtype);
    fill(static_cast<const std::byte*>(data.data()) + bytes_of(data.dtype(), view_.offset), target);
    // Weight decay leaves them, and some processors take a hundred cycles over each.
    if (view_.dtype == DType::kFloat32) drop_negligible({reinterpret_cast<float*>(target), bytes / sizeof(float)});
    release_mapped_pages(data);
  });
}

bool ConstantOperand::has_small_bytes() const {
  const auto decide = [&](std::byte* answer) {
    const Tensor data = constant_data(constant_, DType::kInt8);
    uint8_t highest = 0;  // of the weights once raised, which wraps those that are too low
    for (const int8_t weight : data.as<int8_t>()) highest = std::max<uint8_t>(highest, weight + kLargestSmallByte);
    *answer = std::byte{highest <= 2 * kLargestSmallByte};
  };
  return *store_->packed(constant_, {kSmallBytes, 0}, 1, decide) != std::byte{0};
}

DType panel_type(const ir::Node& anchor) {
  const DType operand = anchor.operands[1]->dtype;
  const DType type = working_type(anchor.dtype);
  return type == DType::kInt32 && (bits_of(operand) < 16 || operand == DType::kInt16) ? DType::kInt16 : type;
}

DType packed_type(const KernelSource& source) {
  const ir::Region& region = source.region;
  const ir::Node& anchor = *region.anchor;
  const DType operand = anchor.operands[1]->dtype;
  const DType type = working_type(anchor.dtype);
  // An image's few channels would leave half of each pair empty.
  const bool fills_pairs = anchor.is<ir::Product>() || anchor.operands[1]->shape[1].exact_div(2);
  const bool fits_bf16 = region.may_round || operand == DType::kBfloat16;
  if (type == DType::kFloat32 && fits_bf16 && fills_pairs && bf16_panel_loop()) return DType::kBfloat16;
  if (type == DType::kInt32 && operand == DType::kInt8) {
    const auto weights = ConstantOperand::find(source, operand);
    if (int8_panel_loop() || (small_byte_panel_loop() && weights && weights->has_small_bytes())) return DType::kInt8;
  }
  return panel_type(anchor);
}

std::string packed_tactic(const ConstantOperand& weights) {
  const DType type = weights.view().dtype;
  if (type == DType::kInt8) return ", packed bytes";
  if (type == DType::kBfloat16) return ", packed bf16";
  return type == DType::kInt16 ? ", packed integers" : ", packed weights";
}

const std::byte* packed_panels(const ConstantOperand& operand, const Matrices& matrices, Packing packing) {
  const DType type = operand.view().dtype;
  const PanelLayout layout(type, matrices.packed_rows(), matrices.columns);
  const int64_t batches = matrices.batches.size();
  return operand.packed({packing, batches}, batches * layout.bytes(), [&](const std::byte* first, std::byte* target) {
    for (int64_t batch = 0; batch < batches; ++batch) {
      layout.pack(matrices, first + matrices.batches.offset(batch) * static_cast<int64_t>(bytes_of(type)),
                  target + batch * layout.bytes());
    }
  });
}

}  // namespace glowplug::cpu
