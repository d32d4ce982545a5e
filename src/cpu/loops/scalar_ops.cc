#include <hwy/base.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <span>
#include <string>
#include <type_traits>

#include "core/wrapping.h"
#include "cpu/loops/elements.h"
#include "cpu/loops/scalar_loop.h"

namespace glowplug::cpu {
namespace {

using enum ir::ElementOp;

template <class T, auto kFunction>
constexpr ElementLoop kUnary = loop_over<kFunction, T, T>;
template <class T, auto kFunction>
constexpr ElementLoop kBinary = loop_over<kFunction, T, T, T>;
template <class T, auto kFunction>
constexpr ElementLoop kComparison = loop_over<kFunction, uint8_t, T, T>;

template <class T>
ElementLoop ordered_loop(ir::ElementOp op) {
  switch (op) {
    case kSign: return kUnary<T, [](T x) { return T{} < x ? T{1} : (x < T{} ? T(-1) : x); }>;
    case kMin: return kBinary<T, [](T a, T b) { return b < a || b != b ? b : a; }>;
    case kMax: return kBinary<T, [](T a, T b) { return a < b || b != b ? b : a; }>;
    case kIsNan: return loop_over<[](T x) { return std::isnan(x); }, uint8_t, T>;
    case kIsInf: return loop_over<[](T x) { return std::isinf(x); }, uint8_t, T>;
    case kEqual: return kComparison<T, [](T a, T b) { return a == b; }>;
    case kLess: return kComparison<T, [](T a, T b) { return a < b; }>;
    case kLessEqual: return kComparison<T, [](T a, T b) { return a <= b; }>;
    default: return nullptr;
  }
}

template <class T>
T float_mod(T a, T b) {
  const T rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

template <class T>
T sigmoid(T x) {
  const T small = std::exp(-std::abs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

template <class T>
T gelu_tanh(T x) {
  constexpr T kSlope = 2 * std::numbers::sqrt2_v<T> * std::numbers::inv_sqrtpi_v<T>;
  return x * sigmoid<T>(kSlope * (x + T(0.044715) * x * x * x));
}

template <class T>
ElementLoop float_loop(ir::ElementOp op) {
  switch (op) {
    case kNeg: return kUnary<T, [](T x) { return -x; }>;
    case kAbs: return kUnary<T, [](T x) { return std::abs(x); }>;
    case kFloor: return kUnary<T, [](T x) { return std::floor(x); }>;
    case kCeil: return kUnary<T, [](T x) { return std::ceil(x); }>;
    case kRound: return kUnary<T, [](T x) { return std::rint(x); }>;
    case kSqrt: return kUnary<T, [](T x) { return std::sqrt(x); }>;
    case kExp: return kUnary<T, [](T x) { return std::exp(x); }>;
    case kExpm1: return kUnary<T, [](T x) { return std::expm1(x); }>;
    case kLog: return kUnary<T, [](T x) { return std::log(x); }>;
    case kLog1p: return kUnary<T, [](T x) { return std::log1p(x); }>;
    case kSin: return kUnary<T, [](T x) { return std::sin(x); }>;
    case kCos: return kUnary<T, [](T x) { return std::cos(x); }>;
    case kTan: return kUnary<T, [](T x) { return std::tan(x); }>;
    case kAsin: return kUnary<T, [](T x) { return std::asin(x); }>;
    case kAcos: return kUnary<T, [](T x) { return std::acos(x); }>;
    case kAtan: return kUnary<T, [](T x) { return std::atan(x); }>;
    case kSinh: return kUnary<T, [](T x) { return std::sinh(x); }>;
    case kCosh: return kUnary<T, [](T x) { return std::cosh(x); }>;
    case kTanh: return kUnary<T, [](T x) { return std::tanh(x); }>;
    case kAsinh: return kUnary<T, [](T x) { return std::asinh(x); }>;
    case kAcosh: return kUnary<T, [](T x) { return std::acosh(x); }>;
    case kAtanh: return kUnary<T, [](T x) { return std::atanh(x); }>;
    case kErf: return kUnary<T, [](T x) { return std::erf(x); }>;
    case kSigmoid: return kUnary<T, sigmoid<T>>;
    case kGelu: return kUnary<T, [](T x) { return x / 2 * std::erfc(-x / std::numbers::sqrt2_v<T>); }>;
    case kGeluTanh: return kUnary<T, gelu_tanh<T>>;
    case kAdd: return kBinary<T, [](T a, T b) { return a + b; }>;
    case kSub: return kBinary<T, [](T a, T b) { return a - b; }>;
    case kMul: return kBinary<T, [](T a, T b) { return a * b; }>;
    case kDiv: return kBinary<T, [](T a, T b) { return a / b; }>;
    case kRem: return kBinary<T, [](T a, T b) { return std::fmod(a, b); }>;
    case kMod: return kBinary<T, float_mod<T>>;
    case kPow: return kBinary<T, [](T a, T b) { return std::pow(a, b); }>;
    default: return ordered_loop<T>(op);
  }
}

template <class T>
struct Integer {
  using Bits = std::make_unsigned_t<T>;  // whose arithmetic wraps
  static constexpr Bits kWidth = 8 * sizeof(T);

  static T div(T a, T b) { return std::is_signed_v<T> ? wrapping::div(a, b) : (b == 0 ? 0 : a / b); }
  static T rem(T a, T b) { return std::is_signed_v<T> ? wrapping::rem(a, b) : (b == 0 ? 0 : a % b); }
  static T mod(T a, T b) { return std::is_signed_v<T> ? wrapping::mod(a, b) : rem(a, b); }
  static T shift_left(Bits a, Bits count) { return count < kWidth ? a << count : 0; }
  static T shift_right(T a, Bits count) { return count < kWidth ? a >> count : a >> (kWidth - 1) >> 1; }

  static T pow(T base, T exponent) {
    if (exponent < T{} && base != 1 && base != T(-1)) return 0;
    Bits result = 1;
    Bits square = base;
    for (Bits rest = exponent; rest != 0; rest >>= 1, square *= square) {
      if ((rest & 1) != 0) result *= square;
    }
    return result;
  }
};

// A row often has one divisor, and then multiplying is several times as fast. kOnNaturals stands for kFunction there.
template <class T, auto kFunction, auto kOnNaturals>
void divide_rows(const Tile* operands, Tile out, int64_t rows, int64_t columns) {
  constexpr int64_t kShortRow = 8;
  if (columns < kShortRow) return kBinary<T, kFunction>(operands, out, rows, columns);
  for (int64_t row = 0; row < rows; ++row) {
    const std::array pair = {operands[0].from(row), operands[1].from(row)};
    const T* divisors = operands[1].row<T>(row);
    const T first = *divisors;
    if (first <= 0 || !std::equal(divisors + 1, divisors + columns, divisors)) {
      kBinary<T, kFunction>(pair.data(), out.from(row), 1, columns);
      continue;
    }
    const hwy::Divisor64 divisor(first);
    std::ranges::transform(std::span(operands[0].row<T>(row), columns), out.row<T>(row), [&](T value) {
      return value < T{} ? kFunction(value, first) : static_cast<T>((divisor.*kOnNaturals)(value));
    });
  }
}

template <class T>
ElementLoop bitwise_loop(ir::ElementOp op) {
  switch (op) {
    case kAnd: return kBinary<T, [](T a, T b) { return a & b; }>;
    case kOr: return kBinary<T, [](T a, T b) { return a | b; }>;
    case kXor: return kBinary<T, [](T a, T b) { return a ^ b; }>;
    default: return ordered_loop<T>(op);
  }
}

template <class T>
ElementLoop integer_loop(ir::ElementOp op) {
  using Bits = typename Integer<T>::Bits;
  switch (op) {
    case kNeg: return kUnary<T, [](Bits x) { return -x; }>;
    case kAbs: return kUnary<T, [](T x) { return x < T{} ? -Bits(x) : Bits(x); }>;
    case kFloor:
    case kCeil:
    case kRound: return kUnary<T, [](T x) { return x; }>;
    case kNot: return kUnary<T, [](T x) { return ~x; }>;
    case kAdd: return kBinary<T, [](Bits a, Bits b) { return a + b; }>;
    case kSub: return kBinary<T, [](Bits a, Bits b) { return a - b; }>;
    case kMul: return kBinary<T, [](Bits a, Bits b) { return a * b; }>;
    case kDiv: return divide_rows<T, Integer<T>::div, &hwy::Divisor64::Divide>;
    case kRem: return divide_rows<T, Integer<T>::rem, &hwy::Divisor64::Remainder>;
    case kMod: return divide_rows<T, Integer<T>::mod, &hwy::Divisor64::Remainder>;
    case kPow: return kBinary<T, Integer<T>::pow>;
    case kShiftLeft: return kBinary<T, Integer<T>::shift_left>;
    case kShiftRight: return kBinary<T, Integer<T>::shift_right>;
    default: return bitwise_loop<T>(op);
  }
}

ElementLoop bool_loop(ir::ElementOp op) {
  switch (op) {
    case kNot: return kUnary<uint8_t, [](uint8_t x) { return x ^ 1; }>;
    case kAdd: return bitwise_loop<uint8_t>(kOr);
    case kMul: return bitwise_loop<uint8_t>(kAnd);
    default: return bitwise_loop<uint8_t>(op);
  }
}

ElementLoop string_loop(ir::ElementOp op) {
  using Text = const std::string*;
  return op == kEqual ? kComparison<Text, [](Text a, Text b) { return *a == *b; }> : nullptr;
}

template <class T>
constexpr ElementLoop kSelection =
    loop_over<[](uint8_t first, T a, T b) { return first != 0 ? a : b; }, T, uint8_t, T, T>;

ElementLoop select_loop(int64_t bytes) {
  switch (bytes) {
    case 1: return kSelection<uint8_t>;
    case 2: return kSelection<uint16_t>;
    case 4: return kSelection<uint32_t>;
    default: return kSelection<uint64_t>;
  }
}

}  // namespace

ElementLoop scalar_loop(ir::ElementOp op, DType type) {
  if (op == kSelect) return select_loop(tile_bytes_of(type));
  switch (type) {
    case DType::kBool: return bool_loop(op);
    case DType::kInt32: return integer_loop<int32_t>(op);
    case DType::kInt64: return integer_loop<int64_t>(op);
    case DType::kUint64: return integer_loop<uint64_t>(op);
    case DType::kFloat32: return float_loop<float>(op);
    case DType::kFloat64: return float_loop<double>(op);
    default: return string_loop(op);
  }
}

ElementLoop element_loop(ir::ElementOp op, DType type) {
  const ElementLoop vectorised = vector_loop(op, type);
  return vectorised != nullptr ? vectorised : scalar_loop(op, type);
}

}  // namespace glowplug::cpu
