#include <cfloat>

#include "cpu/loops/chain.h"
#include "cpu/loops/elements.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/loops/vector_ops.cc"
#include <hwy/foreach_target.h>
// Highway's own headers must follow foreach_target.h.
#include <hwy/contrib/math/math-inl.h>

#include "cpu/loops/activations-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glowplug::cpu::HWY_NAMESPACE {
namespace {

using enum ir::ElementOp;

template <ir::ElementOp kOp>
HWY_INLINE Vector apply(Vector x) {
  if constexpr (kOp == kNeg) return hn::Neg(x);
  if constexpr (kOp == kAbs) return hn::Abs(x);
  if constexpr (kOp == kFloor) return hn::Floor(x);
  if constexpr (kOp == kCeil) return hn::Ceil(x);
  if constexpr (kOp == kRound) return hn::Round(x);
  if constexpr (kOp == kSqrt) return hn::Sqrt(x);
  if constexpr (kOp == kExpm1) return hn::Expm1(kFloats, x);
  if constexpr (kOp == kLog) return hn::Log(kFloats, x);
  if constexpr (kOp == kLog1p) return hn::Log1p(kFloats, x);
  if constexpr (kOp == kSin) return hn::Sin(kFloats, x);
  if constexpr (kOp == kCos) return hn::Cos(kFloats, x);
  if constexpr (kOp == kTan) return hn::Div(hn::Sin(kFloats, x), hn::Cos(kFloats, x));
  if constexpr (kOp == kAsin) return hn::Asin(kFloats, x);
  if constexpr (kOp == kAcos) return hn::Acos(kFloats, x);
  if constexpr (kOp == kAtan) return hn::Atan(kFloats, x);
  if constexpr (kOp == kSinh) return hn::Sinh(kFloats, x);
  if constexpr (kOp == kCosh) {
    const Vector growth = exponential(Bundle<1>{hn::Abs(x)}).parts[0];
    return hn::MulAdd(growth, splat(0.5F), hn::Div(splat(0.5F), growth));
  }
  if constexpr (kOp == kAsinh) return hn::Asinh(kFloats, x);
  if constexpr (kOp == kAcosh) return hn::Acosh(kFloats, x);
  if constexpr (kOp == kAtanh) return hn::Atanh(kFloats, x);
}

template <ir::ElementOp kOp, int kParts>
HWY_INLINE Bundle<kParts> apply(const Bundle<kParts>& x) {
  if constexpr (kOp == kExp)
    return exponential(x);
  else if constexpr (kOp == kErf)
    return error_function(x);
  else if constexpr (kOp == kSigmoid)
    return sigmoid(x);
  else if constexpr (kOp == kTanh)
    return hyperbolic_tangent(x);
  else if constexpr (kOp == kGelu)
    return gelu(x);
  else if constexpr (kOp == kGeluTanh)
    return gelu_tanh(x);
  else
    return each([](Vector part) GLOWPLUG_INLINE { return apply<kOp>(part); }, x);
}

template <int kParts, class Function>
HWY_INLINE void apply_to_tile(Tile in, Tile out, int64_t rows, int64_t columns, const Function& function) {
  for (int64_t row = 0; row < rows; ++row) {
    const float* x = in.row<float>(row);
    float* y = out.row<float>(row);
    for_each_stretch<kParts>(0, columns, [&](auto at) GLOWPLUG_INLINE { at.write(function(at.read(x)), y); });
  }
}

template <ir::ElementOp kOp>
void unary(const Tile* operands, Tile out, int64_t rows, int64_t columns) {
  // GELU's two polynomials follow one another, and it takes more vectors to fill their wait.
  constexpr int kParts = kOp == kGelu && HWY_TARGET == HWY_AVX2 ? 8 : 4;
  apply_to_tile<kParts>(*operands, out, rows, columns, [](const auto& x) GLOWPLUG_INLINE { return apply<kOp>(x); });
}

void apply_swish(const Tile* operands, Tile out, int64_t rows, int64_t columns) {
  apply_to_tile<4>(*operands, out, rows, columns, [](const auto& x) GLOWPLUG_INLINE { return swish(x); });
}

HWY_INLINE bool all_between(Vector x, int64_t count, float low, float high) {
  const Mask inside = hn::And(hn::Gt(x, splat(low)), hn::Lt(x, splat(high)));
  return hn::AllFalse(kFloats, hn::AndNot(inside, hn::FirstN(kFloats, count)));
}

// For functions whose vector form has a limited domain. `kTry` computes one vector or declines it, which leaves it to
// the C library.
template <ir::ElementOp kOp, bool (*kTry)(const Tile* operands, float* out, int64_t count)>
void guarded(const Tile* operands, Tile out, int64_t rows, int64_t columns) {
  const Tile second = operands[kOp == kPow ? 1 : 0];
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t at = 0; at < columns; at += kLanes) {
      const int64_t count = HWY_MIN(kLanes, columns - at);
      const std::array here = {operands[0].from(row, at * kFloatBytes), second.from(row, at * kFloatBytes)};
      const Tile target = out.from(row, at * kFloatBytes);
      if (!kTry(here.data(), target.row<float>(0), count))
        scalar_loop(kOp, DType::kFloat32)(here.data(), target, 1, count);
    }
  }
}

// The open interval in which Highway's function is accurate.
constexpr std::pair<float, float> domain_of(ir::ElementOp op) {
  switch (op) {
    case kLog: return {0, FLT_MAX};
    case kLog1p: return {-1, FLT_MAX};
    case kAcosh: return {1, FLT_MAX};
    case kAsin:
    case kAcos:
    case kAtanh: return {-1, 1};
    case kExpm1:
    case kSinh:
    case kCosh: return {-88, 88};
    case kSin:
    case kCos:
    case kTan: return {-1000, 1000};
    default: return {-FLT_MAX, FLT_MAX};
  }
}

template <ir::ElementOp kOp>
HWY_INLINE bool try_unary(const Tile* operands, float* out, int64_t count) {
  const Vector x = load(operands[0].row<float>(0), count);
  if (!all_between(x, count, domain_of(kOp).first, domain_of(kOp).second)) return false;
  store(apply<kOp>(x), out, count);
  return true;
}

// In fp64, since exp magnifies the error of the logarithm.
HWY_INLINE Vector positive_power(Vector base, Vector exponent) {
  const hn::Repartition<double, Floats> wide;
  const hn::Half<Floats> half;
  const auto power = [&](auto x, auto y) GLOWPLUG_INLINE {
    const auto logarithm = hn::Mul(hn::PromoteTo(wide, y), hn::Log(wide, hn::PromoteTo(wide, x)));
    return hn::DemoteTo(half, hn::Exp(wide, hn::Min(logarithm, hn::Set(wide, 100))));
  };
  return hn::Combine(kFloats, power(hn::UpperHalf(half, base), hn::UpperHalf(half, exponent)),
                     power(hn::LowerHalf(half, base), hn::LowerHalf(half, exponent)));
}

HWY_INLINE bool try_power(const Tile* operands, float* out, int64_t count) {
  const Vector base = load(operands[0].row<float>(0), count);
  const Vector exponent = load(operands[1].row<float>(0), count);
  if (!all_between(hn::Abs(base), count, 0, FLT_MAX) || !all_between(exponent, count, -1e6F, 1e6F)) return false;
  const Vector half = hn::Mul(exponent, splat(0.5F));
  const Vector size = positive_power(hn::Abs(base), exponent);
  const Vector if_whole = hn::IfThenElse(hn::Eq(hn::Floor(half), half), size, hn::Neg(size));
  const Vector if_negative = hn::IfThenElse(hn::Eq(hn::Floor(exponent), exponent), if_whole, hn::NaN(kFloats));
  store(hn::IfThenElse(hn::Lt(base, splat(0)), if_negative, size), out, count);
  return true;
}

template <ir::ElementOp kOp>
constexpr ElementLoop kWithinDomain = guarded<kOp, try_unary<kOp>>;

template <ir::ElementOp kOp>
void binary(const Tile* operands, Tile out, int64_t rows, int64_t columns) {
  const Link link{*link_op(kOp, false), operands[1]};
  cpu::run_chain(operands[0], {&link, 1}, out, rows, columns);
}

ElementLoop vector_loop(ir::ElementOp op) {
  switch (op) {
    case kNeg: return unary<kNeg>;
    case kAbs: return unary<kAbs>;
    case kFloor: return unary<kFloor>;
    case kCeil: return unary<kCeil>;
    case kRound: return unary<kRound>;
    case kSqrt: return unary<kSqrt>;
    case kExp: return unary<kExp>;
    case kErf: return unary<kErf>;
    case kSigmoid: return unary<kSigmoid>;
    case kGelu: return unary<kGelu>;
    case kGeluTanh: return unary<kGeluTanh>;
    case kExpm1: return kWithinDomain<kExpm1>;
    case kLog: return kWithinDomain<kLog>;
    case kLog1p: return kWithinDomain<kLog1p>;
    case kSin: return kWithinDomain<kSin>;
    case kCos: return kWithinDomain<kCos>;
    case kTan: return kWithinDomain<kTan>;
    case kAsin: return kWithinDomain<kAsin>;
    case kAcos: return kWithinDomain<kAcos>;
    case kAtan: return kWithinDomain<kAtan>;
    case kSinh: return kWithinDomain<kSinh>;
    case kCosh: return kWithinDomain<kCosh>;
    case kTanh: return unary<kTanh>;
    case kAsinh: return kWithinDomain<kAsinh>;
    case kAcosh: return kWithinDomain<kAcosh>;
    case kAtanh: return kWithinDomain<kAtanh>;
    case kPow: return guarded<kPow, try_power>;
    case kAdd: return binary<kAdd>;
    case kMul: return binary<kMul>;
    case kMin: return binary<kMin>;
    case kMax: return binary<kMax>;
    default: return nullptr;
  }
}

template <ir::ElementOp kOp>
void on_integers(const Tile* operands, Tile out, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    const std::array in = {operands[0].row<float>(row), operands[1].row<float>(row)};
    float* results = out.row<float>(row);
    for_each_vector(columns, [&](int64_t at, int64_t count) GLOWPLUG_INLINE {
      auto x = hn::BitCast(kIntegers, load(in[0] + at, count));
      const auto y = hn::BitCast(kIntegers, load(in[1] + at, count));
      if constexpr (kOp == kAdd) x = hn::Add(x, y);
      if constexpr (kOp == kSub) x = hn::Sub(x, y);
      if constexpr (kOp == kMul) x = hn::Mul(x, y);
      if constexpr (kOp == kXor) x = hn::Xor(x, y);
      store(hn::BitCast(kFloats, x), results + at, count);
    });
  }
}

// What quantised models do around their products.
ElementLoop int32_loop(ir::ElementOp op) {
  switch (op) {
    case kAdd: return on_integers<kAdd>;
    case kSub: return on_integers<kSub>;
    case kMul: return on_integers<kMul>;
    case kXor: return on_integers<kXor>;
    default: return nullptr;
  }
}

const char* target_name() { return hwy::TargetName(HWY_TARGET); }

}  // namespace
}  // namespace glowplug::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glowplug::cpu {

HWY_EXPORT(target_name);
const char* vector_target_name() { return HWY_DYNAMIC_DISPATCH(target_name)(); }

HWY_EXPORT(apply_swish);
ElementLoop swish_loop() { return HWY_DYNAMIC_POINTER(apply_swish); }

HWY_EXPORT(vector_loop);
HWY_EXPORT(int32_loop);
ElementLoop vector_loop(ir::ElementOp op, DType type) {
  if (type == DType::kInt32) return HWY_DYNAMIC_DISPATCH(int32_loop)(op);
  return type == DType::kFloat32 ? HWY_DYNAMIC_DISPATCH(vector_loop)(op) : nullptr;
}

}  // namespace glowplug::cpu
#endif
