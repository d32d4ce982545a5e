#include "gpu/codegen/matrix_operand.h"

namespace glowplug::gpu {

int MatrixOperand::vector(int most) const {
  most = power_of_two_in(by_row.offset, depth.contiguous_columns(by_depth, most));
  for (const Dim& stride : by_row.strides) most = power_of_two_in(stride, most);
  // A copy is inside or outside as a whole, so it may not span two taps.
  return bounds.empty() ? most : power_of_two_in(depth.domain.back(), most);
}

int MatrixOperand::unbroken() const {
  const std::vector<ir::Run> along = depth.runs(by_depth, depth.column);
  if (along.empty() || along[0].stride != 1) return 1;
  if (bounds.empty() && along.size() == 1) return 0;
  return power_of_two_in(bounds.empty() ? along[0].size : depth.domain.back(), 128);
}

std::optional<MappedMatrix> MatrixOperand::as_matrix() const {
  const std::vector<ir::Run> down = rows.runs(by_row, rows.row);
  const std::vector<ir::Run> along = depth.runs(by_depth, depth.column);
  if (!bounds.empty() || rows.count(rows.batch) != 1 || down.size() != 1 || along.size() != 1) return {};
  const bool rows_are_apart = down[0].stride.is_constant() && along[0].size.is_constant() &&
                              down[0].stride.constant() >= along[0].size.constant();
  if (!rows_are_apart) return {};
  return MappedMatrix{by_row.buffer, by_row.offset, down[0].size, down[0].stride, along[0].size};
}

void MatrixOperand::write(SourceWriter& writer, std::string_view name, int vector) const {
  std::string row_coordinates;
  std::string tap_coordinates;
  std::string extents;
  for (size_t i = 0; i < bounds.size(); ++i) {
    row_coordinates += rows.offset(writer, bounds[i].by_row) + ", ";
    tap_coordinates += depth.offset(writer, bounds[i].by_depth, "Index", "k") + ", ";
    extents += fmt::format("axis == {} ? {} : ", i, writer.size(bounds[i].extent, "Position"));
  }
  writer.line("struct {} {{\nusing Stored = {};", name, cuda_type(writer.job().buffer(by_row).dtype));
  writer.constant("kVector", vector);
  writer.constant("kUnbroken", unbroken());
  writer.constant("kSpatial", static_cast<int>(bounds.size()));
  writer.line("DEVICE static const Stored* data(const Params& p) {{ return {}; }}", writer.pointer(by_row));
  writer.line("DEVICE static Site<kSpatial> row(const Params& p, At at) {{ return {{{}, {{{}}}}}; }}",
              rows.offset(writer, by_row), row_coordinates);
  writer.line("DEVICE static Site<kSpatial> tap(const Params& p, Position k) {{ return {{{}, {{{}}}}}; }}",
              depth.offset(writer, by_depth, "Index", "k"), tap_coordinates);
  writer.line("DEVICE static Position extent(const Params& p, int axis) {{ return {}0; }}\n}};", extents);
}

MatrixOperand sliding_operand(const ir::Operand& input, const ir::Sliding& sliding, const Shape& kernel,
                              const Dim& channels, const Frame& result) {
  const int spatial = static_cast<int>(kernel.size());
  const int rank = static_cast<int>(result.domain.size());
  MatrixOperand operand{.rows = {result.domain, result.batch, result.row},
                        .by_row = {input.access.buffer, input.access.offset, Shape(rank)},
                        .depth = {.domain = kernel, .column = axis_range(0, spatial + 1)},
                        .by_depth = {.strides = Shape(spatial + 1)}};
  operand.depth.domain.push_back(channels);
  operand.by_row.strides[0] = input.access.strides[0];
  operand.by_depth.strides[spatial] = input.access.strides[1];
  for (int i = 0; i < spatial; ++i) {
    const int axis = rank - spatial + i;
    const Dim& extent = input.shape[2 + i];
    const Dim& stride = input.access.strides[2 + i];
    operand.by_row.offset = operand.by_row.offset - sliding.pads[i] * stride;
    operand.by_row.strides[axis] = stride * sliding.strides[i];
    operand.by_depth.strides[i] = stride * sliding.dilations[i];

    const Dim positions_inside = floor_div(extent - (kernel[i] - 1) * sliding.dilations[i] - 1, sliding.strides[i]) + 1;
    if (sliding.pads[i] == 0 && result.domain[axis] == positions_inside) continue;
    MatrixOperand::Bound bound{
        {.offset = 0 - sliding.pads[i], .strides = Shape(rank)}, {.strides = Shape(spatial + 1)}, extent};
    bound.by_row.strides[axis] = sliding.strides[i];
    bound.by_depth.strides[i] = sliding.dilations[i];
    operand.bounds.push_back(std::move(bound));
  }
  return operand;
}

}  // namespace glowplug::gpu
