#include "ir/interpreter/arithmetic.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <ranges>
#include <string>

#include "core/error.h"
#include "core/wrapping.h"
#include "ir/interpreter/compute.h"

namespace glowplug::ir::interpreter {
namespace {

using enum ElementOp;

constexpr int64_t kRunLength = 1024;

[[noreturn]] void fail_undefined(ElementOp op, DType type) {
  fail(ErrorKind::kInternal, "{} is not defined on {}", name_of(op), name_of(type));
}

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

// (1 + tanh(u)) / 2 = sigmoid(2 u), which does not cancel for negative u.
double gelu_tanh(double x) { return x * sigmoid(2 * std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)); }

double modulo(double a, double b) {
  const double rest = std::fmod(a, b);
  if (rest == 0) return std::copysign(0.0, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

Integer modulo(Integer a, Integer b) {
  if (b == 0) return 0;
  const Integer rest = a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

Integer multiply(Integer a, Integer b) { return wrapping::mul(static_cast<int64_t>(a), static_cast<int64_t>(b)); }

Integer power(Integer base, Integer exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? power(base, -exponent) : 0;
  Integer result = 1;
  for (; exponent > 0; exponent >>= 1, base = multiply(base, base)) {
    if ((exponent & 1) != 0) result = multiply(result, base);
  }
  return result;
}

int shift_count(Integer count, DType type) {
  return count < 0 || count > bits_of(type) ? bits_of(type) : static_cast<int>(count);
}

// Weights are scaled and centred with these, so they get loops that vectorise.
template <class T>
void apply_to_all(ElementOp op, DType type, std::vector<T>& a, const std::vector<T>& b) {
  const auto each = [&](auto function) { std::ranges::transform(a, b, a.begin(), function); };
  if (std::is_floating_point_v<T> && op == kMul) return each(std::multiplies());
  if (op == kSub) return each(std::minus());
  each([&](T x, T y) { return apply(op, type, x, y); });
}

// Part of the row of the result that starts at `index`.
template <class T>
void read_repeated(const Tensor& operand, const Extents& index, int64_t first, std::vector<T>& values) {
  int64_t row = 0;
  for (const auto& [extent, position] : std::views::zip(operand.extents(), index))
    row = row * extent + position % extent;
  const int64_t length = element_count(Extents(operand.extents().begin() + std::ssize(index), operand.extents().end()));
  if (length > 1) return read(operand, row * length + first, values);
  read(operand, row, std::span(values).first(1));
  std::ranges::fill(values, values[0]);
}

template <class T>
void run_numbers(ElementOp op, const Work& work) {
  const Extents& extents = work.result.extents();
  const bool repeats =
      std::ranges::any_of(work.operands, [&](const Tensor& x) { return x.size() > 1 && x.extents() != extents; });
  const Extents rows(extents.begin(), repeats ? extents.end() - 1 : extents.begin());
  const int64_t length = work.result.size() / element_count(rows);
  std::vector<T> a;
  std::vector<T> b;
  int64_t written = 0;
  for_each_index(rows, [&](const Extents& index) {
    for (int64_t first = 0; first < length; first += kRunLength, written += std::ssize(a)) {
      a.resize(std::min(kRunLength, length - first));
      b.resize(a.size());
      read_repeated(work.operands[0], index, first, a);
      if (work.operands.size() > 1) read_repeated(work.operands[1], index, first, b);
      apply_to_all(op, work.operands[0].dtype(), a, b);
      write(work.result, written, a);
    }
  });
}

void run_select(const Work& work) {
  const int64_t size = work.result.size();
  for (int64_t i = 0; i < size; ++i) {
    copy_element(work.operands[work.operands[0].integer_at(i) != 0 ? 1 : 2], i, work.result, i);
  }
}

void run_equal_strings(const Work& work) {
  std::ranges::transform(work.operands[0].as<std::string>(), work.operands[1].as<std::string>(),
                         work.result.as<bool>().begin(), std::equal_to());
}

}  // namespace

double apply(ElementOp op, DType type, double a, double b) {
  switch (op) {
    case kNeg: return -a;
    case kAbs: return std::abs(a);
    case kSign: return a == 0 || std::isnan(a) ? a : std::copysign(1.0, a);
    case kFloor: return std::floor(a);
    case kCeil: return std::ceil(a);
    case kRound: return std::nearbyint(a);
    case kSqrt: return std::sqrt(a);
    case kExp: return std::exp(a);
    case kExpm1: return std::expm1(a);
    case kLog: return std::log(a);
    case kLog1p: return std::log1p(a);
    case kSin: return std::sin(a);
    case kCos: return std::cos(a);
    case kTan: return std::tan(a);
    case kAsin: return std::asin(a);
    case kAcos: return std::acos(a);
    case kAtan: return std::atan(a);
    case kSinh: return std::sinh(a);
    case kCosh: return std::cosh(a);
    case kTanh: return std::tanh(a);
    case kAsinh: return std::asinh(a);
    case kAcosh: return std::acosh(a);
    case kAtanh: return std::atanh(a);
    case kErf: return std::erf(a);
    case kSigmoid: return sigmoid(a);
    case kGelu: return 0.5 * a * std::erfc(-a / std::numbers::sqrt2);
    case kGeluTanh: return gelu_tanh(a);
    case kIsNan: return static_cast<double>(std::isnan(a));
    case kIsInf: return static_cast<double>(std::isinf(a));
    case kAdd: return a + b;
    case kSub: return a - b;
    case kMul: return a * b;
    case kDiv: return a / b;
    case kRem: return std::fmod(a, b);
    case kMod: return modulo(a, b);
    case kPow: return std::pow(a, b);
    case kMin: return std::isnan(b) ? b : std::min(a, b);
    case kMax: return std::isnan(b) ? b : std::max(a, b);
    case kEqual: return static_cast<double>(a == b);
    case kLess: return static_cast<double>(a < b);
    case kLessEqual: return static_cast<double>(a <= b);
    default: fail_undefined(op, type);
  }
}

Integer apply(ElementOp op, DType type, Integer a, Integer b) {
  switch (op) {
    case kNeg: return -a;
    case kAbs: return a < 0 ? -a : a;
    case kSign: return std::clamp<Integer>(a, -1, 1);
    case kNot: return type == DType::kBool ? 1 - a : ~a;
    case kAdd: return a + b;
    case kSub: return a - b;
    case kMul: return multiply(a, b);
    case kDiv: return b == 0 ? 0 : a / b;
    case kRem: return b == 0 ? 0 : a % b;
    case kMod: return modulo(a, b);
    case kPow: return power(a, b);
    case kMin: return std::min(a, b);
    case kMax: return std::max(a, b);
    case kAnd: return a & b;
    case kOr: return a | b;
    case kXor: return a ^ b;
    case kShiftLeft: return a << shift_count(b, type);
    case kShiftRight: return a >> shift_count(b, type);
    case kEqual: return static_cast<Integer>(a == b);
    case kLess: return static_cast<Integer>(a < b);
    case kLessEqual: return static_cast<Integer>(a <= b);
    default: fail_undefined(op, type);
  }
}

ElementOp op_of(Combine combine) {
  switch (combine) {
    case Combine::kSum: return kAdd;
    case Combine::kProduct: return kMul;
    case Combine::kMin: return kMin;
    case Combine::kMax: return kMax;
    case Combine::kReplace: break;
  }
  fail(ErrorKind::kInternal, "replacing is not arithmetic");
}

bool repeats_operands(const Node& node) {
  const auto* map = node.as<Map>();
  return map != nullptr && map->op != kCast && map->op != kSelect && node.operands[0]->dtype != DType::kString;
}

void run(const Map& map, const Work& work) {
  if (map.op == kCast) return cast(work.operands[0], work.result);
  if (map.op == kSelect) return run_select(work);
  if (work.operands[0].dtype() == DType::kString) return run_equal_strings(work);
  with_number(work.operands[0].dtype(), [&]<class T>(T) { run_numbers<T>(map.op, work); });
}

}  // namespace glowplug::ir::interpreter
