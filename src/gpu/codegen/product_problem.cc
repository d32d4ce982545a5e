#include "gpu/codegen/product_problem.h"

namespace glowplug::gpu {
namespace {

ProductProblem of_product(const ir::Region& region) {
  const ir::Operand& a = region.operands[0];
  const ir::Operand& b = region.operands[1];
  const int last = static_cast<int>(region.domain.size()) - 1;
  ProductProblem problem{.region = region, .frame = {.domain = region.domain, .column = {last}}};
  Frame& frame = problem.frame;
  // Batch axes along which B repeats are just more rows.
  for (int axis = 0; axis < last - 1; ++axis) (b.access.strides[axis] == 0 ? frame.row : frame.batch).push_back(axis);
  frame.row.push_back(last - 1);

  const auto matrix = [&](const ir::Operand& operand, const Axes& rows, int summed) {
    MatrixOperand result{.rows = {frame.domain, frame.batch, rows},
                         .by_row = operand.access,
                         .depth = {.domain = {a.shape[last]}, .column = {0}},
                         .by_depth = {.strides = {operand.access.strides[summed]}}};
    result.by_row.strides[summed] = 0;
    return result;
  };
  problem.a = matrix(a, frame.row, last);
  problem.b = matrix(b, frame.column, last - 1);
  return problem;
}

ProductProblem of_convolution(const ir::Region& region) {
  const ir::Convolution& convolution = *region.anchor->as<ir::Convolution>();
  const ir::Operand& input = region.operands[0];
  const ir::Operand& filters = region.operands[1];
  const int64_t groups = convolution.groups;
  const Dim filters_in_group = floor_div(region.domain[1], groups);
  const auto split_channels = [&](Shape& strides) {
    strides.insert(strides.begin() + 1, groups == 1 ? Dim(0) : strides[1] * filters_in_group);
  };

  ProductProblem problem{.region = region};
  Shape& domain = problem.region.domain;
  domain[1] = filters_in_group;
  domain.insert(domain.begin() + 1, groups);
  for (ir::Step& step : problem.region.steps) {
    if (!step.access.strides.empty()) split_channels(step.access.strides);
  }
  problem.frame = {domain, {1}, axis_range(2, static_cast<int>(domain.size())), {2}};
  problem.frame.row[0] = 0;

  // The input may have more channels than the filters: zeros, which make its copies wider.
  const Dim channels = floor_div(input.shape[1], groups);
  problem.a = sliding_operand(input, convolution.sliding, Shape(filters.shape.begin() + 2, filters.shape.end()),
                              channels, problem.frame);
  if (groups > 1) problem.a.by_row.strides[1] = channels * input.access.strides[1];

  MatrixOperand b{.rows = {domain, {1}, {2}},
                  .by_row = {filters.access.buffer, filters.access.offset, Shape(domain.size() - 1)},
                  .depth = problem.a.depth,
                  .by_depth = {.strides = Shape(filters.access.strides.begin() + 2, filters.access.strides.end())}};
  b.by_row.strides[1] = filters.access.strides[0];
  split_channels(b.by_row.strides);
  b.depth.domain.back() = filters.shape[1];
  b.by_depth.strides.push_back(filters.access.strides[1]);
  problem.b = std::move(b);
  return problem;
}

WeightRecipe packing_of(const ProductProblem& problem, ir::Value constant) {
  const MatrixOperand& b = *problem.b;
  const auto axes_of = [](const Frame& frame, const Axes& axes, const ir::Access& access) {
    WeightRecipe::Axes result;
    for (const int axis : axes) result.push_back({frame.domain[axis].constant(), access.strides[axis].constant()});
    return result;
  };
  WeightRecipe recipe{.form = WeightRecipe::Form::kTiles,
                      .constant = constant,
                      .dtype = problem.element,
                      .offset = b.by_row.offset.constant(),
                      .batch = axes_of(b.rows, b.rows.batch, b.by_row),
                      .columns = axes_of(b.rows, b.rows.row, b.by_row),
                      .depth = axes_of(b.depth, b.depth.column, b.by_depth)};
  recipe.depth.back().size = problem.a.depth.domain.back().constant();
  return recipe;
}

}  // namespace

ProductProblem ProductProblem::of(const Job& job) {
  const ir::Region& region = job.region;
  const bool is_product = region.anchor->is<ir::Product>();
  ProductProblem problem = is_product ? of_product(region) : of_convolution(region);
  problem.element = job.buffer(region.operands[0].access).dtype;

  const ir::Operand& b = region.operands[1];
  const ir::Buffer& stored = job.buffer(b.access);
  if (stored.role == ir::Buffer::Role::kConstant && b.is_fixed(is_product ? region.anchor->rank() - 2 : 0)) {
    // The result's and A's expressions for these sizes may be symbolic, and only guarded to be equal.
    const auto fix = [&](Dim& size) { size = job.example(size); };
    for (Frame* frame : {&problem.frame, &problem.b->rows}) {
      for (const int axis : problem.frame.batch) fix(frame->domain[axis]);
      fix(frame->domain[problem.frame.column[0]]);
    }
    fix(problem.a.depth.domain.back());
    fix(problem.b->depth.domain.back());
    problem.weights = packing_of(problem, stored.constant);
    problem.b.reset();
  }
  return problem;
}

}  // namespace glowplug::gpu
