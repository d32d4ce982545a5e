#include "support/cases/families.h"

namespace glowplug::testing {
namespace {

using ir::Reduction;

Values reduced_by(CaseBuilder& b, ir::Value x, std::initializer_list<Reduction> reductions,
                  const std::vector<int>& axes) {
  Values results;
  for (const Reduction reduction : reductions) results.push_back(b.reduce(x, {reduction, axes}));
  return results;
}

ir::Value scale_and_shift(CaseBuilder& b, ir::Value x, const Extents& extents) {
  return b.sum(b.map(kMul, {x, b.weights(extents, normal(1, 0.3), x->dtype)}), b.weights(extents, normal(), x->dtype));
}

void add_reductions(Cases& cases) {
  using enum Reduction;
  cases.push_back({"sums_on_each_axis", {{5, 37}, {1, 1}, {0, 9}, {9, 0}, {300, 3}, {40, 300}}, [](CaseBuilder& b) {
                     const ir::Value x = b.data({3, b.size(0), b.size(1)}, normal(1));
                     Values sums;
                     for (const auto& axes : std::vector<std::vector<int>>{{0}, {1}, {2}, {0, 2}, {0, 1, 2}})
                       sums.push_back(b.reduce(x, {kSum, axes}));
                     return sums;
                   }});
  cases.push_back({"long_sums", {{100003}}, [](CaseBuilder& b) -> Values {
                     return {b.reduce(b.data({b.size()}, cycle({0.1})), {kSum, {0}}),
                             b.reduce(b.data({floor_div(b.size(), 10), 16}, normal(5)), {kMean, {0}})};
                   }});
  for (const DType type : {kFloat32, kFloat16, kFloat64, kInt8, kUint32, kInt64}) {
    cases.push_back({typed("reductions", type), {{7}, {0}, {1}}, [type](CaseBuilder& b) {
                       const ir::Value x =
                           b.data({11, b.size()}, is_float(type) ? normal(1, 0.5) : integers(-120, 120), type);
                       return reduced_by(b, x, {kSum, kMean, kProduct, Reduction::kMin, Reduction::kMax}, {1});
                     }});
  }
  cases.push_back({"all_and_any", {{3}, {0}, {70}}, [](CaseBuilder& b) {
                     return reduced_by(b, b.data({b.size(), 40}, integers(0, 1), kBool),
                                       {Reduction::kMin, Reduction::kMax}, {0});
                   }});
  cases.push_back({"extremes_with_nan", {{4}, {9}}, [](CaseBuilder& b) {
                     const ir::Value x =
                         b.data({12, b.size()},
                                cycle({1, -2, 3, 3, kInfinity, -2, 0, 5, kNan, 4, kNan, -kInfinity, 2, 2, 1, 1, 0}));
                     return reduced_by(b, x, {Reduction::kMin, Reduction::kMax, kArgMin, kArgMax}, {1});
                   }});
  for (const DType type : {kFloat32, kInt32}) {
    cases.push_back({typed("positions_of_ties", type), {{50}, {1}, {1100}}, [type](CaseBuilder& b) -> Values {
                       const ir::Value x = b.data({3, b.size(), 5}, integers(-9, 9), type);
                       return {b.reduce(x, {kArgMax, {1}}), b.with_scalar(kAdd, b.reduce(x, {kArgMin, {2}}), 1)};
                     }});
  }
  cases.push_back({"reduction_between_steps", {{6}, {131}}, [](CaseBuilder& b) -> Values {
                     const ir::Value error = b.map(kSub, {b.data({5, b.size()}), b.data({b.size()})});
                     const ir::Value squares = b.reduce(b.map(kMul, {error, error}), {kSum, {1}});
                     const ir::Value length = b.sum(b.map(kSqrt, {squares}), b.data({5, 1}, normal(3, 0.1)));
                     return {error, length, b.map(kDiv, {error, length})};
                   }});
  for (const DType type : {kFloat32, kInt32}) {
    cases.push_back({typed("scans", type), {{9}, {0}, {1}, {1030}}, [type](CaseBuilder& b) -> Values {
                       const ir::Value x = b.data({5, b.size()}, integers(-2, 3), type);
                       return {b.scan(x, {ir::Combine::kSum, 1}),
                               b.sum(b.scan(b.map(kNeg, {x}), {ir::Combine::kProduct, 0}), x)};
                     }});
  }
  cases.push_back({"scans_side_by_side", {{300, 20}, {7, 1100}}, [](CaseBuilder& b) -> Values {
                     return {b.scan(b.data({2, b.size(0), b.size(1)}, normal(1)), {ir::Combine::kSum, 1})};
                   }});
  for (const DType type : {kFloat32, kInt32}) {
    cases.push_back({typed("first_in_order", type), {{5}, {0}, {70}}, [type](CaseBuilder& b) -> Values {
                       const ir::Value keys = b.data({3, 70, 1}, edge_values(), type);
                       return {b.sort(keys, {true}, b.size()), b.sort(keys, {false}, b.size())};
                     }});
  }
  cases.push_back({"long_orders", {{2500, 2500}, {4200, 7}, {3, 3}}, [](CaseBuilder& b) -> Values {
                     return {b.sort(b.data({2, b.size(0), 1}), {true}, b.size(1)),
                             b.sort(b.data({1, b.size(0), 3}, integers(0, 4), kUint8), {false}, b.size(1))};
                   }});
  cases.push_back({"suppression", {{700, 700}, {700, 9}, {0, 0}, {1, 1}}, [](CaseBuilder& b) -> Values {
                     const ir::Value low = b.data({2, b.size(0), 2}, integers(0, 60));
                     const ir::Value boxes = b.concat({low, b.sum(low, b.data({2, b.size(0), 2}, integers(0, 12)))}, 2);
                     const ir::Value scores = b.map(kSqrt, {b.data({2, 2, b.size(0)}, integers(-10, 50))});
                     return {b.suppress(boxes, scores, b.scalar(kFloat32, 0.3), b.size(1))};
                   }});
  cases.push_back({"suppression_of_few", fixed(), [](CaseBuilder& b) -> Values {
                     const ir::Value low = b.data({1, 1500, 2}, integers(0, 300));
                     const ir::Value boxes = b.concat({low, b.sum(low, b.data({1, 1500, 2}, integers(5, 12)))}, 2);
                     return {b.suppress(boxes, b.data({1, 1, 1500}), b.scalar(kFloat32, 0.25), 1500)};
                   }});
  cases.push_back({"long_scans_and_searches", {{40001}, {5}}, [](CaseBuilder& b) -> Values {
                     const ir::Value x = b.data({2, b.size()}, integers(-5000, 5000), kInt32);
                     return {b.scan(x, {ir::Combine::kSum, 1}), b.reduce(x, {kArgMax, {1}}),
                             b.scan(b.data({b.size(), 3}, integers(0, 1), kInt64), {ir::Combine::kSum, 0})};
                   }});
}

void add_softmaxes(Cases& cases) {
  for (const DType type : {kFloat32, kFloat16, kFloat64}) {
    cases.push_back(
        {typed("softmax", type), {{5, 37}, {1, 1}, {0, 4}, {3, 0}, {2, 2500}}, [type](CaseBuilder& b) -> Values {
           const ir::Value x = b.data({3, b.size(0), b.size(1)}, normal(0, 3), type);
           return {b.softmax(x, {2, false}), b.softmax(x, {1, false}), b.softmax(x, {2, true})};
         }});
  }
  cases.push_back({"softmax_of_extremes", {{3}, {20}}, [](CaseBuilder& b) -> Values {
                     const ir::Value x = b.data({6, b.size()}, cycle({1000, 999, -1000, 998}));
                     const ir::Value rows = b.data({6, 1}, cycle({0, -kInfinity, -2000, kNan, kInfinity, 0}));
                     return {
                         b.softmax(b.sum(b.sum(x, rows), b.data({b.size()}, cycle({0, 0, -kInfinity}))), {1, false})};
                   }});
}

void add_norms(Cases& cases) {
  for (const DType type : {kFloat32, kFloat16, kBfloat16, kFloat64}) {
    cases.push_back({typed("residual_layer_norm", type), {{5}, {0}, {1}, {67}}, [type](CaseBuilder& b) -> Values {
                       const ir::Value stream =
                           b.sum(b.data({b.size(), 100}, normal(), type), b.data({b.size(), 100}, normal(), type));
                       return {stream, scale_and_shift(b, b.normalize(stream, {{1}, 1e-5, true}), {100})};
                     }});
  }
  // E[x^2] - E[x]^2 is off by several percent here.
  cases.push_back({"layer_norm_with_a_large_mean", {{768}, {33}}, [](CaseBuilder& b) -> Values {
                     return {b.normalize(b.data({4, b.size()}, normal(1000, 10)), {{1}, 1e-12, true})};
                   }});
  cases.push_back({"layer_norm_of_constant_rows", fixed(), [](CaseBuilder& b) -> Values {
                     return {scale_and_shift(b, b.normalize(b.data({3, 48}, cycle({3})), {{1}, 1e-12, true}), {48})};
                   }});
  cases.push_back({"rms_norm", {{50}, {1}, {4100}}, [](CaseBuilder& b) -> Values {
                     return {b.map(kMul, {b.normalize(b.data({3, b.size()}, normal(50, 300)), {{1}, 1e-6, false}),
                                          b.data({b.size()})})};
                   }});
  cases.push_back({"norms_on_other_axes", {{5}, {23}}, [](CaseBuilder& b) -> Values {
                     const ir::Value x = b.data({2, 6, b.size(), 7}, normal(2));
                     return {b.relu(scale_and_shift(b, b.normalize(x, {{2, 3}, 1e-5, true}), {6, 1, 1})),
                             b.normalize(x, {{1}, 1e-5, true}), b.normalize(x, {{0, 2}, 1e-5, true})};
                   }});
}

}  // namespace

void add_row_cases(Cases& cases) {
  add_reductions(cases);
  add_softmaxes(cases);
  add_norms(cases);
}

}  // namespace glowplug::testing
