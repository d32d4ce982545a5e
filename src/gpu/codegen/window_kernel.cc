#include <algorithm>

#include "gpu/codegen/kernels.h"
#include "gpu/codegen/matrix_operand.h"
#include "gpu/codegen/step_writer.h"

namespace glowplug::gpu {
namespace {

constexpr int kLongestLine = 13;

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

struct WindowTactic {
  int lanes = 1;
  int span = 1;
};

// Few results get many small threads, for latency. Many get spans, whose positions share their loads.
std::vector<WindowTactic> rank_window_tactics(const Job& job, int widest, bool can_span) {
  const int64_t results = job.example(element_count(job.region.domain));
  const int64_t to_fill_card = int64_t{job.device.sm_count} * 256;
  const int64_t width = job.example(job.region.domain.back());
  std::vector<WindowTactic> tactics;
  if (can_span) {
    for (const int span : {7, 4, 2}) {
      if ((width + span - 1) / span * span * 8 > width * 9) continue;
      if (span < 7) tactics.push_back({widest, span});
      if (widest > 1) tactics.push_back({widest / 2, span});
    }
  }
  for (int lanes = widest; lanes >= std::min(widest, 2); lanes /= 2) tactics.push_back({lanes, 1});
  std::ranges::stable_partition(tactics, [&](const WindowTactic& tactic) {
    const int64_t threads = results / tactic.lanes / tactic.span;
    return tactic.span > 1 ? threads >= 2 * to_fill_card : tactic.lanes <= 2 || threads >= to_fill_card;
  });
  return tactics;
}

Kernel write_window_kernel(const Job& job, const Frame& frame, ir::Sliding sliding, Shape kernel,
                           const WindowTactic& tactic) {
  constexpr int kThreads = 128;
  constexpr int kRegistersForTaps = 52;
  const ir::Region& region = job.region;
  const auto* window = region.anchor->as<ir::Window>();
  const DType dtype = job.buffer(region.operands[0].access).dtype;
  const int taps = static_cast<int>(element_count(kernel).constant());
  // A long line is taken as lines of one tap.
  const int in_line = kernel.back().constant() <= kLongestLine ? static_cast<int>(kernel.back().constant()) : 1;
  const int stride = tactic.span > 1 ? static_cast<int>(sliding.strides.back()) : 0;
  const int line_registers =
      (in_line + (tactic.span - 1) * stride) * static_cast<int>((bytes_of(dtype, tactic.lanes) + 3) / 4);
  int at_once = std::clamp(kRegistersForTaps / line_registers, 1, taps / in_line);
  while (taps / in_line % at_once != 0) --at_once;

  Frame spans = frame;
  spans.domain.back() = ceil_div(frame.domain.back(), tactic.span);
  kernel.back() = kernel.back() + (tactic.span - 1) * stride;
  sliding.strides.back() *= tactic.span;

  SourceWriter writer(job);
  writer.constant("kSpan", tactic.span);
  writer.constant("kStride", stride);
  writer.constant("kTapsInLine", in_line);
  writer.constant("kLines", taps / in_line);
  writer.constant("kLinesAtOnce", at_once);
  writer.flag("kWeighted", window == nullptr);
  writer.size_function("rows", spans.count(spans.row));
  writer.size_function("columns", frame.count(frame.column));
  writer.size_function("width", frame.domain.back());
  sliding_operand(region.operands[0], sliding, kernel, 1, spans).write(writer, "Input", tactic.lanes);
  if (window == nullptr) write_filters(writer, region.operands[1], dtype);
  write_steps(writer, "Epilogue", frame, epilogue_of(region, tactic.lanes));
  writer.line("using Reducer = {}<Epilogue::Anchor>;", reducer_name(window ? window->reduction : ir::Reduction::kSum));
  return std::move(writer).finish("window.cuh", "Window<K, Params>(p).run()",
                                  {.tactic = fmt::format("window x{} span{}", tactic.lanes, tactic.span),
                                   .blocks = ceil_div(element_count(spans.domain), int64_t{kThreads} * tactic.lanes),
                                   .threads = kThreads});
}

}  // namespace

bool is_depthwise(const Job& job) {
  const auto* convolution = job.region.anchor->as<ir::Convolution>();
  if (convolution == nullptr) return false;
  const ir::Operand& filters = job.region.operands[1];
  return convolution->groups > 1 && filters.shape[0] == convolution->groups && filters.shape[1] == 1 &&
         job.buffer(filters.access).role == ir::Buffer::Role::kConstant && filters.is_fixed(0);
}

std::vector<Kernel> write_window_kernels(const Job& job, int most) {
  const ir::Region& region = job.region;
  const auto* window = region.anchor->as<ir::Window>();
  const ir::Operand& input = region.operands[0];
  const ir::Sliding& sliding = window ? window->sliding : region.anchor->as<ir::Convolution>()->sliding;
  const Shape kernel =
      window ? to_shape(window->kernel) : Shape(region.operands[1].shape.begin() + 2, region.operands[1].shape.end());
  Frame frame{.domain = region.domain, .row = axis_range(1, region.anchor->rank()), .column = {1}};
  frame.row[0] = 0;

  const int widest = Frame{input.shape, {}, frame.row, {1}}.contiguous_columns(input.access, widest_lanes(job));
  const int64_t in_line = kernel.back().constant();
  const bool can_span = sliding.dilations.back() == 1 && sliding.strides.back() < in_line && in_line <= kLongestLine;
  std::vector<Kernel> kernels;
  for (const WindowTactic& tactic : rank_window_tactics(job, widest, can_span)) {
    if (std::ssize(kernels) < most) kernels.push_back(write_window_kernel(job, frame, sliding, kernel, tactic));
  }
  return kernels;
}

}  // namespace glowplug::gpu
