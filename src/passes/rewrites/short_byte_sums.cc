// A grouped convolution of bytes, less their zero points, whose sums are so short that fp32 holds them exactly.
#include <algorithm>

#include "passes/rewrites/match.h"
#include "passes/rewrites/rules.h"

namespace glowplug::passes {
namespace {

using ir::Value;
using enum ir::ElementOp;

struct Range {
  int64_t lowest;
  int64_t highest;

  int64_t magnitude() const { return std::max(-lowest, highest); }
};

// Of a cast byte, or of a constant that has been folded.
std::optional<Range> range_of_term(Value value) {
  while (value->is_view()) value = value->operands[0];
  if (const auto* constant = value->as<ir::Constant>()) {
    Range range{0, 0};
    for (int64_t index = 0; index < constant->tensor.size(); ++index) {
      const int64_t element = constant->tensor.integer_at(index);
      range = {std::min(range.lowest, element), std::max(range.highest, element)};
    }
    return range;
  }
  const DType source = is_op(value, kCast) ? value->operands[0]->dtype : value->dtype;
  if (source == DType::kUint8) return Range{0, UINT8_MAX};
  return source == DType::kInt8 ? std::optional(Range{INT8_MIN, INT8_MAX}) : std::nullopt;
}

bool is_centred_byte(Value value) {
  const bool subtracts = is_op(value, kSub);
  const auto first = range_of_term(subtracts ? value->operands[0] : value);
  const auto second = subtracts ? range_of_term(value->operands[1]) : Range{0, 0};
  return first && second &&
         Range{first->lowest - second->highest, first->highest - second->lowest}.magnitude() <= UINT8_MAX;
}

Value as_floats(Rewriter& rewriter, Value value) {
  ir::Builder& builder = rewriter.builder();
  const auto term = [&](Value whole) {
    const Value distinct = ir::without_broadcast(whole);
    const Value source = is_op(distinct, kCast) ? distinct->operands[0] : distinct;
    return builder.broadcast(builder.cast(rewriter[source], DType::kFloat32), whole->shape);
  };
  return is_op(value, kSub) ? builder.map(kSub, {term(value->operands[0]), term(value->operands[1])}) : term(value);
}

}  // namespace

Value sum_bytes_as_floats(Rewriter& rewriter, Value node) {
  constexpr int64_t kMostTerms = (1 << 24) / (UINT8_MAX * UINT8_MAX);
  const auto* convolution = node->as<ir::Convolution>();
  // A dense one might take Winograd's method, which rounds.
  if (convolution == nullptr || convolution->groups == 1 || node->dtype != DType::kInt32) return nullptr;
  const Shape& filters = node->operands[1]->shape;
  const Dim terms = element_count(Shape(filters.begin() + 1, filters.end()));
  if (node->operands[0]->dtype != DType::kInt16 || !terms.is_constant() || terms.constant() > kMostTerms ||
      !std::ranges::all_of(node->operands, is_centred_byte)) {
    return nullptr;
  }
  ir::Builder& builder = rewriter.builder();
  const Value sums = builder.convolution(as_floats(rewriter, node->operands[0]), as_floats(rewriter, node->operands[1]),
                                         *convolution, {node->shape.begin() + 2, node->shape.end()});
  return builder.cast(sums, DType::kInt32);
}

}  // namespace glowplug::passes
