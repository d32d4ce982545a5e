#include "provider/coded_weights.h"

#include <algorithm>
#include <numeric>

namespace glowplug {
namespace {

using ir::ElementOp;
using ir::Value;

bool applies(Value value, ElementOp op) { return value->is<ir::Map>() && value->as<ir::Map>()->op == op; }

// Axis -2 or -1.
int64_t side(Value matrix, int axis) { return matrix->shape.end()[axis].constant(); }

bool is_matrix(Value value) {
  return value->rank() >= 2 && element_count(value->shape) == side(value, -2) * side(value, -1);
}

// Looks through what repeats each number over its block: a Broadcast, a Reshape and a Slice for a short last block.
std::optional<PerBlock> per_block(Value value, bool has_column_rows) {
  const int depth_axis = has_column_rows ? 1 : 0;
  if (value->rank() != 2) return {};
  const int64_t columns = value->shape[1 - depth_axis].constant();
  if (applies(value, ElementOp::kCast)) value = value->operands[0];
  if (const auto* slice = value->as<ir::Slice>()) {
    if (slice->starts != Shape{0, 0} || slice->steps != Extents{1, 1}) return {};
    value = value->operands[0];
  }
  if (value->shape[1 - depth_axis] != columns) return {};
  const Value repeated = value->is<ir::Reshape>() ? value->operands[0] : value;
  if (!repeated->is<ir::Broadcast>() || repeated->rank() < 2 || repeated->rank() > 3) return {};

  // The axes are [columns, blocks, block] or [blocks, block, columns], where there may be no axis of blocks.
  const Value numbers = repeated->operands[0];
  const int last = repeated->rank() - 1;
  const int column_axis = has_column_rows ? 0 : last;
  const int block_axis = has_column_rows ? last : last - 1;
  if (repeated->shape[column_axis] != columns || numbers->shape[block_axis] != 1) return {};
  const Extents extents = evaluate(numbers->shape, {});
  const Extents strides = evaluate(row_major_strides(numbers->shape), {});
  const auto stride_of = [&](int axis) { return extents[axis] == 1 ? 0 : strides[axis]; };
  return PerBlock{numbers, repeated->shape[block_axis].constant(), last == 2 ? stride_of(block_axis - 1) : 0,
                  stride_of(column_axis)};
}

std::optional<CodedColumns> dequantized(Value matrix, bool has_column_rows) {
  if (matrix->dtype != DType::kFloat32 || !applies(matrix, ElementOp::kMul)) return {};
  const auto scales = per_block(matrix->operands[1], has_column_rows);
  Value steps = matrix->operands[0];
  std::optional<PerBlock> zeros;
  if (applies(steps, ElementOp::kSub)) {
    zeros = per_block(steps->operands[1], has_column_rows);
    if (!zeros) return {};
    steps = steps->operands[0];
  }
  if (!scales || !applies(steps, ElementOp::kCast)) return {};
  const Value codes = steps->operands[0];
  if (!is_integer(codes->dtype) || bits_of(codes->dtype) > 8) return {};
  return CodedColumns{codes, has_column_rows, side(matrix, has_column_rows ? -2 : -1), *scales, zeros};
}

}  // namespace

std::vector<CodedColumns> coded_columns(Value matrix, bool has_column_rows) {
  if (!is_matrix(matrix) || matrix->operands.empty()) return {};
  const Value first = matrix->operands[0];
  const int last = matrix->rank() - 1;
  if (matrix->is<ir::Reshape>()) {
    const bool keeps_sides = is_matrix(first) && side(first, -1) == side(matrix, -1);
    return keeps_sides ? coded_columns(first, has_column_rows) : std::vector<CodedColumns>();
  }
  if (const auto* transpose = matrix->as<ir::Transpose>()) {
    const bool swaps_sides = transpose->order[last] == last - 1 && transpose->order[last - 1] == last;
    return swaps_sides ? coded_columns(first, !has_column_rows) : std::vector<CodedColumns>();
  }
  if (const auto* concat = matrix->as<ir::Concat>()) {
    if (concat->axis != (has_column_rows ? last - 1 : last)) return {};
    std::vector<CodedColumns> all;
    for (const Value part : matrix->operands) {
      const std::vector<CodedColumns> some = coded_columns(part, has_column_rows);
      if (some.empty()) return {};
      all.append_range(some);
    }
    return all;
  }
  const bool is_narrowed = applies(matrix, ElementOp::kCast) && is_float(matrix->dtype) && bits_of(matrix->dtype) == 16;
  const auto columns = dequantized(is_narrowed ? first : matrix, has_column_rows);
  return columns ? std::vector{*columns} : std::vector<CodedColumns>();
}

std::vector<CodedColumns> coded_columns(Value constant, const MatrixView& view) {
  if (constant->rank() < 2) return {};
  const Extents sides{side(constant, -2), side(constant, -1)};
  const Extents strides{view.depth_stride, view.column_stride};
  if (sides == Extents{view.depth, view.columns} && strides == Extents{view.columns, 1})
    return coded_columns(constant, false);
  if (sides == Extents{view.columns, view.depth} && strides == Extents{1, view.depth})
    return coded_columns(constant, true);
  return {};
}

int code_bits(std::span<const CodedColumns> parts) {
  int bits = 4;
  for (const CodedColumns& part : parts) bits = std::max(bits, bits_of(part.codes->dtype));
  return bits;
}

std::optional<int64_t> common_block(std::span<const CodedColumns> parts, int64_t depth) {
  std::optional<int64_t> block;
  for (const CodedColumns& part : parts) {
    for (const std::optional<PerBlock>& numbers : {std::optional(part.scales), part.zeros}) {
      if (numbers && numbers->block < depth) block = std::gcd(block.value_or(0), numbers->block);
    }
  }
  return block;
}

}  // namespace glowplug
