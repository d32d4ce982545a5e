#include "gpu/weight_coding.h"

#include <algorithm>
#include <numeric>

#include "gpu/codegen/product_tactic.h"
#include "ir/builder.h"

namespace glowplug::gpu {
namespace {

// The type that the numbers had before they were widened to fp32.
DType type_as_stored(ir::Value numbers) {
  while (numbers->is_view()) numbers = numbers->operands[0];
  const bool is_cast = numbers->is<ir::Map>() && numbers->as<ir::Map>()->op == ir::ElementOp::kCast;
  return (is_cast && numbers->dtype == DType::kFloat32 ? numbers->operands[0] : numbers)->dtype;
}

std::optional<float> only_zero(const CodedColumns& part) {
  if (!part.zeros) return 0;
  const std::optional<Tensor> zero = ir::uniform_constant(part.zeros->numbers);
  return zero ? std::optional<float>(zero->float_at(0)) : std::nullopt;
}

bool is_exact_in_halves(const CodedColumns& part) {
  if (type_as_stored(part.scales.numbers) != DType::kFloat16) return false;
  if (const std::optional<float> zero = only_zero(part)) return std::abs(*zero) < 256 && *zero == std::trunc(*zero);
  const DType zeros = type_as_stored(part.zeros->numbers);
  return is_integer(zeros) && bits_of(zeros) <= 8;
}

}  // namespace

std::optional<WeightCoding> WeightCoding::of(std::vector<CodedColumns> parts, int64_t depth, DType element) {
  constexpr int kShortestSpan = 16;
  if (parts.empty()) return {};
  WeightCoding coding{.bits = code_bits(parts), .in_step = kTileRowBytes / static_cast<int>(bytes_of(element))};
  coding.span = static_cast<int>(std::gcd(common_block(parts, depth).value_or(0), coding.in_step));
  if (coding.span < kShortestSpan) return {};
  coding.in_halves = element == DType::kFloat16 && std::ranges::all_of(parts, is_exact_in_halves);
  const auto only_offset = [&](const CodedColumns& part) {
    return only_zero(part).transform([&](float zero) { return coding.offset_of(part, zero); });
  };
  const std::optional<float> first = only_offset(parts.front());
  if (std::ranges::all_of(parts, [&](const CodedColumns& part) { return only_offset(part) == first; }))
    coding.offset = first;
  coding.parts = std::move(parts);
  return coding;
}

bool decodes_in_product(int64_t weights, int64_t rows) { return rows <= 64 || weights > int64_t{4} << 20; }

}  // namespace glowplug::gpu
