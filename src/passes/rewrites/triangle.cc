#include "passes/rewrites/triangle.h"

#include <algorithm>
#include <cmath>

#include "ir/interpreter.h"
#include "ir/progression.h"
#include "passes/rewrites/match.h"

namespace glowplug::passes {
namespace {

using ir::Value;
using enum ir::ElementOp;

constexpr int kDeepestSearch = 12;
constexpr int kDeepestSum = 3;
constexpr int64_t kLargestStoredMask = int64_t{1} << 24;

// constant + per_row * row + per_column * column
struct Plane {
  Dim constant;
  int64_t per_row = 0;
  int64_t per_column = 0;
};

std::optional<Plane> plane_of(Value value, int depth = kDeepestSum);

std::optional<Plane> combine(Value a, Value b, int sign, int depth) {
  const auto left = plane_of(a, depth);
  const auto right = left ? plane_of(b, depth) : std::nullopt;
  if (!right) return {};
  return Plane{left->constant + sign * right->constant, left->per_row + sign * right->per_row,
               left->per_column + sign * right->per_column};
}

std::optional<Plane> plane_of(Value value, int depth) {
  if (const auto line = ir::progression_of(value)) {
    if (line->axis == ir::kNoAxis) return Plane{line->start};
    if (line->axis == value->rank() - 2) return Plane{line->start, line->step, 0};
    return line->axis == value->rank() - 1 ? std::optional(Plane{line->start, 0, line->step}) : std::nullopt;
  }
  value = ir::without_broadcast(value);
  if (depth == 0 || value->dtype != DType::kInt64 || !(is_op(value, kAdd) || is_op(value, kSub))) return {};
  return combine(value->operands[0], value->operands[1], is_op(value, kAdd) ? 1 : -1, depth - 1);
}

std::optional<Triangle> from_comparison(Value value) {
  auto excess = combine(value->operands[0], value->operands[1], -1, kDeepestSum);
  if (!excess || excess->per_row != -excess->per_column) return {};
  const Dim constant = excess->constant + (is_op(value, kLess) ? 1 : 0);  // true where the excess is at most 0
  if (excess->per_column == 1) return Triangle{0 - constant, 1, 0};
  if (excess->per_column == -1) return Triangle{constant - 1, 0, 1};
  return {};
}

// Integers beyond 2^53 would not survive as doubles.
bool fits_double(DType type, double value) { return is_float(type) || std::abs(value) < 0x1p53; }

std::optional<Triangle> from_data(Value value) {
  const int64_t rows = value->shape[value->rank() - 2].constant();
  const int64_t columns = value->shape.back().constant();
  const int64_t size = element_count(value->shape).constant();
  if (size == 0 || size > kLargestStoredMask) return {};
  const Tensor data = ir::evaluate_constant(value);
  const double lower = data.float_at((rows - 1) * columns);
  const double upper = data.float_at(columns - 1);
  // The edge is found on a walk up the first column and along the first row, which meets every diagonal.
  int64_t offset = 1 - rows;
  while (offset + 1 < columns && data.float_at(offset < 0 ? -(offset + 1) * columns : offset + 1) == lower) ++offset;
  for (int64_t i = 0; i < size; ++i) {
    if (data.float_at(i) != (i % columns <= i / columns % rows + offset ? lower : upper)) return {};
  }
  return Triangle{offset, lower, upper};
}

}  // namespace

bool same_matrices(const Shape& a, const Shape& b) {
  return a.size() >= 2 && b.size() >= 2 && std::equal(a.end() - 2, a.end(), b.end() - 2);
}

std::optional<Triangle> TriangleFinder::through_view(Value view, int depth) {
  Value source = view->operands[0];
  const auto* slice = view->as<ir::Slice>();
  if (slice == nullptr) {
    const bool repeats_within =
        view->is<ir::Broadcast>() && !std::equal(source->shape.end() - 2, source->shape.end(), view->shape.end() - 2,
                                                 [](const Dim& from, const Dim& to) { return from != 1 || to == 1; });
    const bool keeps_matrices = view->is<ir::Broadcast>()
                                    ? !repeats_within
                                    : view->is<ir::Reshape>() && same_matrices(source->shape, view->shape);
    return keeps_matrices ? find(source, depth) : std::nullopt;
  }
  const int rows = view->rank() - 2;
  auto triangle = slice->steps[rows] == 1 && slice->steps[rows + 1] == 1 ? find(source, depth) : std::nullopt;
  if (triangle) triangle->offset = triangle->offset + slice->starts[rows] - slice->starts[rows + 1];
  return triangle;
}

// The operation is applied to the two values, which a builder folds.
std::optional<Triangle> TriangleFinder::through_map(Value map, int depth) {
  Assumptions none;
  ir::Builder builder(none);
  std::optional<Dim> offset;
  std::vector<Value> lower;
  std::vector<Value> upper;
  for (Value operand : map->operands) {
    const auto number = number_of(operand);
    const auto part = number ? Triangle{0, *number, *number} : find(operand, depth);
    if (!part || !fits_double(operand->dtype, part->lower) || !fits_double(operand->dtype, part->upper)) return {};
    if (!number && offset.value_or(part->offset) != part->offset) return {};
    if (!number) offset = part->offset;
    lower.push_back(builder.scalar(operand->dtype, part->lower));
    upper.push_back(builder.scalar(operand->dtype, part->upper));
  }
  if (!offset) return {};
  const auto apply = [&](const std::vector<Value>& operands) {
    return ir::evaluate_constant(builder.rebuild(*map, operands)).float_at(0);
  };
  return Triangle{*offset, apply(lower), apply(upper)};
}

std::optional<Triangle> TriangleFinder::find(Value value, int depth) {
  if (value->rank() < 2 || value->dtype == DType::kString || depth == kDeepestSearch) return {};
  if (const auto known = known_.find(value); known != known_.end()) return known->second;
  std::optional<Triangle> triangle;
  if (is_op(value, kLess) || is_op(value, kLessEqual)) triangle = from_comparison(value);
  if (!triangle && value->is<ir::Map>()) triangle = through_map(value, depth + 1);
  if (value->is_view()) triangle = through_view(value, depth + 1);
  if (value->is<ir::Constant>()) triangle = from_data(value);
  return known_[value] = triangle;
}

}  // namespace glowplug::passes
