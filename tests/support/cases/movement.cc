#include "support/cases/families.h"

namespace glowplug::testing {
namespace {

using ir::Combine;

constexpr ir::Coordinate axis(int which) { return {ir::Coordinate::Source::kAxis, which}; }
constexpr ir::Coordinate indices(int which) { return {ir::Coordinate::Source::kIndices, which}; }

ir::Value rows_of(CaseBuilder& b, ir::Value table, ir::Value rows) {
  return b.gather(table, {rows}, {{indices(0), axis(1)}}, {rows->shape[0], table->shape[1]});
}

void add_views(Cases& cases) {
  for (const DType type : {kFloat32, kUint8, kFloat16, kInt64}) {
    cases.push_back({typed("transposes", type), {{37, 70}, {1, 5}, {0, 3}, {130, 2}}, [type](CaseBuilder& b) -> Values {
                       const ir::Value x = b.data({3, b.size(0), b.size(1)}, integers(0, 200), type);
                       return {b.transpose(x, {0, 2, 1}), b.transpose(x, {1, 0, 2}), b.transpose(x, {2, 1, 0})};
                     }});
  }
  for (const DType type : {kFloat32, kUint8}) {
    cases.push_back({typed("colour_planes", type), {{203}, {5}}, [type](CaseBuilder& b) -> Values {
                       const auto flipped = [&](Shape shape) {
                         return b.transpose(b.data(std::move(shape), integers(0, 200), type), {1, 0});
                       };
                       return {flipped({2, b.size()}), flipped({b.size(), 2}), flipped({3, b.size()}),
                               flipped({b.size(), 3})};
                     }});
  }
  cases.push_back({"slices", {{9}, {40}}, [](CaseBuilder& b) -> Values {
                     const ir::Value x = b.data({4, b.size(), 21});
                     const ir::Value reversed = b.slice(x, {3, b.size() - 1, 20}, {-1, -1, -3}, {4, b.size(), 7});
                     return {reversed, b.map(kNeg, {b.slice_axis(x, 1, 1, floor_div(b.size(), 2), 2)}),
                             b.slice_axis(x, 2, 5, 0)};
                   }});
  cases.push_back({"reshape_of_a_transpose", {{5}, {1}, {34}}, [](CaseBuilder& b) -> Values {
                     const ir::Value shuffled =
                         b.transpose(b.map(kAbs, {b.data({b.size(), 2, 3, 4, 2})}), {0, 3, 1, 4, 2});
                     return {b.sum(b.reshape(shuffled, {b.size() * 8, 6}), b.weights({6}))};
                   }});
  cases.push_back({"concatenations", {{3}, {0}, {1}, {45}}, [](CaseBuilder& b) -> Values {
                     const ir::Value x = b.data({2, b.size(), 5});
                     const ir::Value padded =
                         b.concat({b.weights({2, 1, 5}), b.relu(x), b.broadcast(b.scalar(kFloat32, 7), {2, 2, 5})}, 1);
                     return {b.with_scalar(kMul, padded, 2),
                             b.concat({x, b.data({2, b.size(), 0}), b.data({2, b.size(), 1})}, 2)};
                   }});
  cases.push_back({"strings", {{4}, {0}, {19}}, [](CaseBuilder& b) -> Values {
                     const ir::Value x = b.data({b.size(), 3}, integers(0, 2), kString);
                     const ir::Value both = b.concat({x, rows_of(b, b.weights({4, 3}, integers(0, 2), kString),
                                                                 b.data({b.size(), 1}, integers(-4, 3), kInt64))},
                                                     1);
                     const ir::Value other = b.data({6}, integers(0, 2), kString);
                     return {b.transpose(both, {1, 0}), b.map(kEqual, {both, other}),
                             b.map(kSelect, {b.data({6}, integers(0, 1), kBool), both, other})};
                   }});
}

void add_gathers(Cases& cases) {
  cases.push_back({"embedding", {{7}, {0}, {1}, {130}}, [](CaseBuilder& b) -> Values {
                     const ir::Value words =
                         rows_of(b, b.weights({50, 36}), b.data({b.size(), 1}, integers(-50, 49), kInt64));
                     return {b.sum(words, b.slice_axis(b.weights({200, 36}), 0, 0, b.size()))};
                   }});
  for (const DType type : {kFloat32, kInt8, kInt64}) {
    cases.push_back({typed("gathers", type), {{6}, {41}}, [type](CaseBuilder& b) -> Values {
                       const ir::Value x = b.data({b.size(), 9, 5}, integers(-99, 99), type);
                       const ir::Value last = b.data({b.size(), 9, 11}, integers(-5, 4), kInt32);
                       const Values pair = {b.data({13, 1}, integers(0, 5), kInt64),
                                            b.data({13, 1}, integers(-5, 4), kInt64)};
                       return {b.gather(x, {last}, {{axis(0), axis(1), indices(0)}}, last->shape),
                               b.gather(x, pair, {{indices(0), axis(1), indices(1)}}, {13, 9})};
                     }});
  }
  cases.push_back({"gather_of_close_neighbours", {{3}, {50}}, [](CaseBuilder& b) -> Values {
                     const auto from = [&](const Fill& places) {
                       const ir::Value columns = b.data({1, 37}, places, kInt64);
                       return b.gather(b.data({b.size(), 20}), {columns}, {{axis(0), indices(0)}}, {b.size(), 37});
                     };
                     return {from(cycle({2, 2, 3, 5})), from(integers(-4, -1)), from(integers(0, 19))};
                   }});
  cases.push_back({"gather_of_a_gather", {{8}, {33}}, [](CaseBuilder& b) -> Values {
                     const ir::Value rows = rows_of(b, b.weights({6, 1}, integers(0, 9), kInt64),
                                                    b.data({b.size(), 1}, integers(0, 5), kInt64));
                     return {rows_of(b, b.map(kExp, {b.data({10, 17})}), rows)};
                   }});
  // Each has one bad value, since a provider may report any.
  for (const int bad : {5, -6}) {
    cases.push_back({bad > 0 ? "gather_past_the_end" : "gather_before_the_start",
                     {{4}, {3000}},
                     [bad](CaseBuilder& b) -> Values {
                       return {
                           rows_of(b, b.weights({5, 40}), b.data({b.size(), 1}, cycle({0, 4, 1.0 * bad, -5}), kInt64))};
                     },
                     GraphCase::Kind::kBadIndex});
  }
  cases.push_back({"gather_far_out_of_range", fixed(),
                   [](CaseBuilder& b) -> Values {
                     return {rows_of(b, b.data({5, 3}), b.data({2, 1}, cycle({1, 0x1p32 + 1}), kInt64))};
                   },
                   GraphCase::Kind::kBadIndex});
}

void add_scatters(Cases& cases) {
  cases.push_back({"scatter_replace", {{3}, {0}, {5}}, [](CaseBuilder& b) -> Values {
                     const ir::Value x = b.data({9, 20});
                     const ir::Value rows = b.data({b.size(), 1}, cycle({4, -1, 0, 2, 7}), kInt64);
                     const ir::Value written = b.scatter(x, b.relu(b.data({b.size(), 20})), {rows},
                                                         {{indices(0), axis(1)}, Combine::kReplace});
                     return {b.sum(written, x), b.scatter(x, b.data({9, 3}), {b.data({3}, cycle({19, 3, -2}), kInt32)},
                                                          {{axis(0), indices(0)}, Combine::kReplace})};
                   }});
  for (const DType type : {kFloat32, kInt32, kFloat16}) {
    cases.push_back({typed("scatter_combine", type), {{7}, {2}}, [type](CaseBuilder& b) {
                       const ir::Value x = b.data({4, 6}, integers(-3, 3), type);
                       const ir::Value updates = b.data({b.size(), 6}, integers(-2, 2), type);
                       const ir::Value each = b.data({b.size(), 6}, integers(-4, 3), kInt64);
                       Values results = {b.scatter(x, updates, {b.data({b.size(), 1}, integers(0, 1), kInt64)},
                                                   {{indices(0), axis(1)}, Combine::kSum})};
                       for (const Combine combine : {Combine::kSum, Combine::kProduct, Combine::kMin, Combine::kMax}) {
                         results.push_back(b.scatter(x, updates, {each}, {{indices(0), axis(1)}, combine}));
                       }
                       return results;
                     }});
  }
  cases.push_back({"scatter_out_of_range", fixed(),
                   [](CaseBuilder& b) -> Values {
                     return {b.scatter(b.data({4}), b.data({3}), {b.data({3}, cycle({0, 4, 1}), kInt64)},
                                       {{indices(0)}, Combine::kReplace})};
                   },
                   GraphCase::Kind::kBadIndex});
}

}  // namespace

void add_movement_cases(Cases& cases) {
  add_views(cases);
  add_gathers(cases);
  add_scatters(cases);
}

}  // namespace glowplug::testing
