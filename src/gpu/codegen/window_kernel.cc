#include "gpu/codegen/kernels.h"
#include "gpu/codegen/matrix_operand.h"
#include "gpu/codegen/step_writer.h"

namespace glowplug::gpu {
namespace {

void write_filters(SourceWriter& writer, const ir::Operand& filters, DType dtype) {
  WeightRecipe recipe{.form = WeightRecipe::Form::kMatrix,
                      .constant = writer.job().buffer(filters.access).constant,
                      .dtype = dtype,
                      .offset = filters.access.offset.constant()};
  for (size_t axis = 0; axis < filters.shape.size(); ++axis) {
    (axis == 0 ? recipe.columns : recipe.depth)
        .push_back({filters.shape[axis].constant(), filters.access.strides[axis].constant()});
  }
  writer.line("DEVICE static const Input::Stored* weights(const Params& p) {{ return {}; }}",
              writer.pointer(std::move(recipe), "Input::Stored"));
}

}  // namespace

bool is_depthwise(const Job& job) {
  const auto* convolution = job.region.anchor->as<ir::Convolution>();
  if (convolution == nullptr) return false;
  const ir::Operand& filters = job.region.operands[1];
  return convolution->groups > 1 && filters.shape[0] == convolution->groups && filters.shape[1] == 1 &&
         job.buffer(filters.access).role == ir::Buffer::Role::kConstant && filters.is_fixed(0);
}

Kernel write_window_kernel(const Job& job) {
  constexpr int kThreads = 128;
  constexpr int kMostTapsAtOnce = 9;
  const ir::Region& region = job.region;
  const auto* window = region.anchor->as<ir::Window>();
  const ir::Operand& input = region.operands[0];
  const Shape kernel =
      window ? to_shape(window->kernel) : Shape(region.operands[1].shape.begin() + 2, region.operands[1].shape.end());

  Frame frame{.domain = region.domain, .row = axes_between(1, region.anchor->rank()), .column = {1}};
  frame.row[0] = 0;
  const MatrixOperand matrix = sliding_operand(
      input, window ? window->sliding : region.anchor->as<ir::Convolution>()->sliding, kernel, 1, frame);
  const int lanes = Frame{input.shape, {}, frame.row, {1}}.contiguous_columns(input.access, widest_lanes(job));
  const int taps = static_cast<int>(element_count(kernel).constant());
  int at_once = kMostTapsAtOnce;
  while (taps % at_once != 0) --at_once;

  SourceWriter writer(job);
  writer.constant("kTaps", taps);
  writer.constant("kTapsAtOnce", at_once);
  writer.flag("kWeighted", window == nullptr);
  writer.size_function("rows", frame.count(frame.row));
  writer.size_function("columns", frame.count(frame.column));
  matrix.write(writer, "Input", lanes);
  if (window == nullptr) write_filters(writer, region.operands[1], job.buffer(input.access).dtype);
  write_steps(writer, "Epilogue", frame, epilogue_of(region, lanes));
  writer.line("using Reducer = {}<Epilogue::Anchor>;", reducer_name(window ? window->reduction : ir::Reduction::kSum));
  return std::move(writer).finish("window.cuh", "window_kernel<K>(p)",
                                  {.tactic = fmt::format("window x{}", lanes),
                                   .blocks = ceil_div(element_count(region.domain), int64_t{kThreads} * lanes),
                                   .threads = kThreads});
}

}  // namespace glowplug::gpu
