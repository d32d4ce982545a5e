#include "gpu/codegen/quantisation.h"

#include <cmath>

namespace glowplug::gpu {

std::optional<Quantisation> Quantisation::ending_in(const std::vector<ir::Step>& steps, const ir::Step& cast) {
  using enum ir::ElementOp;
  const auto applies = [](const ir::Step& step, ir::ElementOp op) {
    return step.kind == ir::Step::Kind::kApply && step.op == op;
  };
  if (!applies(cast, kCast) || (cast.dtype != DType::kInt8 && cast.dtype != DType::kUint8)) return {};
  int value = cast.arguments[0];
  // If the value is `op` of another and a literal, moves to that and gives the literal.
  const auto peel = [&](ir::ElementOp op) -> std::optional<float> {
    const ir::Step& step = steps[value];
    if (!applies(step, op) || step.dtype != DType::kFloat32 ||
        steps[step.arguments[1]].kind != ir::Step::Kind::kLiteral)
      return {};
    value = step.arguments[0];
    return steps[step.arguments[1]].literal.float_at(0);
  };
  const float lowest = is_signed(cast.dtype) ? -128 : 0;
  if (peel(kMin) != lowest + 255 || peel(kMax) != lowest) return {};
  const float zero = peel(kAdd).value_or(0);
  if (!applies(steps[value], kRound) || zero != std::trunc(zero) || std::abs(zero) > 256) return {};
  value = steps[value].arguments[0];
  const float scale = peel(kDiv).value_or(1);
  // Within this range, neither the reciprocal nor the remainder of the division underflows.
  const bool is_ordinary = scale > 0x1p-60F && scale < 0x1p60F && steps[value].dtype == DType::kFloat32;
  return is_ordinary ? std::optional<Quantisation>({value, scale, zero}) : std::nullopt;
}

}  // namespace glowplug::gpu
