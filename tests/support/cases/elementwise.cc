#include <array>
#include <cmath>

#include "support/cases/families.h"

namespace glowplug::testing {
namespace {

#define GLOWPLUG_LIST_ENTRY(enumerator, name, arity) enumerator,
constexpr std::array kAllOps = {GLOWPLUG_ELEMENT_OPS(GLOWPLUG_LIST_ENTRY)};
#undef GLOWPLUG_LIST_ENTRY

constexpr std::array kIntegers = {kInt8, kUint8, kInt16, kUint16, kInt32, kUint32, kInt64, kUint64};
constexpr std::array kFloats = {kFloat16, kBfloat16, kFloat32, kFloat64};
constexpr std::array kSmallTypes = {kFloat8E4M3FN, kFloat8E4M3FNUZ, kFloat8E5M2, kFloat8E5M2FNUZ, kFloat8E8M0,
                                    kFloat4E2M1,   kInt4,           kUint4,      kInt2,           kUint2};

// The values along a new first axis. Selecting them, unlike concatenating, lets one kernel compute them all.
ir::Value stacked(CaseBuilder& b, const Values& values) {
  Shape shape(values[0]->rank() + 1, 1);
  shape[0] = std::ssize(values);
  const ir::Value position = b.reshape(b.iota(shape[0]), shape);
  ir::Value result = values[0];
  for (int index = 1; index < values.size(); ++index) {
    result = b.map(kSelect, {b.with_scalar(kEqual, position, index), values[index], result});
  }
  return result;
}

// A failure's first coordinate counts the operations of this arity that apply to the type.
ir::Value every_op(CaseBuilder& b, const Values& operands) {
  const DType type = operands[0]->dtype;
  Values results;
  for (const ir::ElementOp op : kAllOps) {
    if (op != kCast && arity_of(op) == operands.size() && applies_to(op, type))
      results.push_back(b.cast(b.map(op, operands), type));
  }
  return stacked(b, results);
}

GraphCase operations_on(DType type) {
  return {typed("operations", type), fixed(),
          [type](CaseBuilder& b) -> Values {
            const ir::Value across = b.data({kEdgeValues}, edge_values(), type);
            const ir::Value down = b.data({kEdgeValues, 1}, edge_values(), type);
            return {every_op(b, {across}), every_op(b, {down, across})};
          },
          GraphCase::Kind::kEdgeValues};
}

ir::Value cast_through(CaseBuilder& b, ir::Value x, std::span<const DType> types, DType wide) {
  Values results;
  for (const DType type : types) results.push_back(b.cast(b.cast(x, type), wide));
  return stacked(b, results);
}

GraphCase casts_from(DType type) {
  return {typed("casts_from", type), fixed(),
          [type](CaseBuilder& b) -> Values {
            const ir::Value x = b.data({kEdgeValues}, edge_values(), type);
            std::vector<DType> exact(kIntegers.begin(), kIntegers.end());
            exact.push_back(kBool);
            return {cast_through(b, x, exact, kInt64), cast_through(b, x, kFloats, kFloat64)};
          },
          GraphCase::Kind::kEdgeValues};
}

GraphCase small_type(DType type) {
  return {typed("moves_and_casts", type), fixed(),
          [type](CaseBuilder& b) -> Values {
            const ir::Value stored = b.data({5, 7}, normal(1, 3), type);
            const ir::Value moved =
                b.concat({b.transpose(stored, {1, 0}), b.cast(b.data({2, 5}, normal(0, 4)), type)}, 0);
            return {moved, b.cast(moved, kFloat32), b.cast(b.data({kEdgeValues}, edge_values()), type)};
          },
          GraphCase::Kind::kEdgeValues};
}

}  // namespace

void add_elementwise_cases(Cases& cases) {
  const auto add_type = [&](DType type) { cases.insert(cases.end(), {operations_on(type), casts_from(type)}); };
  add_type(kBool);
  for (const DType type : kIntegers) add_type(type);
  for (const DType type : kFloats) add_type(type);
  for (const DType type : kSmallTypes) cases.push_back(small_type(type));

  cases.push_back({"broadcasts", {{5, 33}, {0, 4}, {1, 1}, {70, 3}, {3, 2100}}, [](CaseBuilder& b) -> Values {
                     const ir::Value x = b.data({2, b.size(0), b.size(1)});
                     const ir::Value by_row = b.map(kSqrt, {b.map(kAbs, {b.data({b.size(0), 1})})});
                     const ir::Value scaled = b.map(kMul, {b.map(kSub, {by_row, x}), b.data({b.size(1)})});
                     return {b.map(kTanh, {b.sum(scaled, b.data({}))})};
                   }});
  cases.push_back({"two_outputs_and_a_repeat", {{37}, {1}, {40000}}, [](CaseBuilder& b) -> Values {
                     const ir::Value x = b.data({b.size()});
                     const ir::Value gate = b.map(kSigmoid, {b.sum(x, b.data({b.size()}))});
                     return {gate, b.map(kMul, {gate, x}), gate, x};
                   }});
  cases.push_back({"long_arithmetic", {{5, 70}, {9, 24}, {1, 3}}, [](CaseBuilder& b) -> Values {
                     const ir::Value x = b.data({b.size(0), b.size(1)});
                     ir::Value y = x;
                     for (const Shape& shape : {Shape{}, Shape{b.size(1)}, Shape{b.size(0), 1}, x->shape}) {
                       const ir::Value z = b.data(shape, normal(3, 0.25));
                       y = b.map(kSub, {z, b.map(kDiv, {b.map(kSub, {y, x}), z})});
                       y = b.map(kMul, {b.map(kDiv, {z, b.with_scalar(kMax, y, 1)}), b.map(kMin, {x, z})});
                       y = b.map(kSelect, {b.with_scalar(kLess, y, 0), shape.empty() ? z : b.map(kMul, {y, z}), y});
                     }
                     return {y};
                   }});
  cases.push_back({"scalars", fixed(), [](CaseBuilder& b) -> Values {
                     return {b.map(kExp, {b.data({})}), b.with_scalar(kMul, b.data({1, 1}, integers(1, 9), kInt64), 3),
                             b.weights({3})};
                   }});
  cases.push_back({"positions_and_sizes", {{6}, {0}, {1}, {67}}, [](CaseBuilder& b) -> Values {
                     const ir::Value positions = b.iota(b.size());
                     const ir::Value lower = b.map(kLessEqual, {positions, b.reshape(positions, {b.size(), 1})});
                     const ir::Value sizes = b.symbolic(kInt64, {3}, {b.size(), 7, b.size() * b.size() - 2});
                     return {b.map(kSelect, {lower, b.data({b.size(), b.size()}), b.scalar(kFloat32, -kInfinity)}),
                             lower, b.sum(sizes, b.data({3}, integers(0, 9), kInt64))};
                   }});
  cases.push_back(
      {"quantising_near_ties", fixed(),
       [](CaseBuilder& b) -> Values {
         Values results;
         for (const auto& [scale, zero] : {std::pair(6.0F, 0), {0.0882766F, 3}, {std::nextafter(0.5F, 0.0F), 128}}) {
           std::vector<double> values = {kInfinity, -kInfinity, kNan, 3e38, -3e38, 1e-42};
           for (int steps = -135; steps < 135; ++steps) {
             const float tie = (static_cast<float>(steps) + 0.5F) * scale;
             values.insert(values.end(), {tie, std::nextafter(tie, 0.0F), std::nextafter(tie, 2 * tie)});
           }
           const ir::Value rounded =
               b.map(kRound, {b.with_scalar(kDiv, b.data({std::ssize(values)}, cycle(values)), scale)});
           const int lowest = zero == 128 ? 0 : -128;
           const ir::Value bounded =
               b.with_scalar(kMin, b.with_scalar(kMax, b.with_scalar(kAdd, rounded, zero), lowest), lowest + 255);
           const ir::Value bytes = b.cast(bounded, lowest == 0 ? kUint8 : kInt8);
           const ir::Value restored = b.with_scalar(kMul, b.with_scalar(kSub, b.cast(bytes, kFloat32), zero), scale);
           results.push_back(zero == 3 ? restored : bytes);
         }
         return results;
       },
       GraphCase::Kind::kEdgeValues});
  cases.push_back({"choosing_a_float8_infinity", fixed(),
                   [](CaseBuilder& b) -> Values {
                     const auto with_bits = [](const Tensor& tensor, std::mt19937&) {
                       std::ranges::copy(std::array<uint8_t, 4>{0x7c, 0xfc, 0x7b, 0x7c},
                                         static_cast<uint8_t*>(tensor.data()));
                     };
                     return {b.map(kSelect, {b.data({4}, cycle({1, 1, 1, 0}), kBool),
                                             b.data({4}, with_bits, kFloat8E5M2), b.data({4}, normal(), kFloat8E5M2)})};
                   },
                   GraphCase::Kind::kEdgeValues});
  cases.push_back({"one_divisor_for_each_row", fixed(), [](CaseBuilder& b) -> Values {
                     Values results;
                     for (const DType type : {kInt32, kInt64, kUint64}) {
                       const ir::Value x = b.data({6, 40}, integers(type == kUint64 ? 0 : -2e9, 2e9), type);
                       const double last = type == kUint64 ? 9 : -3;
                       const ir::Value divisors = b.data({6, 1}, cycle({1, 7, 64, 0, 1000003, last}), type);
                       for (const auto op : {kDiv, kRem, kMod}) results.push_back(b.map(op, {x, divisors}));
                       results.push_back(b.map(kDiv, {b.map(kMul, {x, x}), divisors}));
                     }
                     return results;
                   }});
  cases.push_back({"image_to_planes", {{9}, {50}}, [](CaseBuilder& b) -> Values {
                     const ir::Value planes =
                         b.transpose(b.data({2, b.size(), 31, 3}, integers(0, 255), kUint8), {0, 3, 1, 2});
                     return {b.map(kSub, {b.with_scalar(kDiv, b.cast(planes, kFloat32), 255), b.weights({3, 1, 1})})};
                   }});
}

}  // namespace glowplug::testing
