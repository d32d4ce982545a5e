#include "support/cases/families.h"

namespace glowplug::testing {
namespace {

ir::Value linear(CaseBuilder& b, ir::Value x, int64_t outputs) {
  const ir::Value weights = b.weights({x->shape.back().constant(), outputs}, normal(0, 0.125), x->dtype);
  return b.sum(b.product(x, weights), b.weights({outputs}, normal(), x->dtype));
}

void add_shapes(Cases& cases) {
  for (const auto& [depth, columns] : {std::pair(64, 128), {37, 83}, {1, 5}, {1100, 24}}) {
    cases.push_back({"product_" + std::to_string(depth) + "_by_" + std::to_string(columns),
                     {{13}, {0}, {1}, {8}, {131}},
                     [depth, columns](CaseBuilder& b) -> Values {
                       return {b.product(b.data({b.size(), depth}), b.weights({depth, columns}))};
                     }});
  }
  // The terms do not cancel, since a lone result near zero has a large relative error.
  cases.push_back({"product_with_one_column", {{13}, {1}, {131}}, [](CaseBuilder& b) -> Values {
                     return {
                         b.product(b.data({b.size(), 19}, normal(1, 0.25)), b.weights({19, 1}, normal(0.25, 0.25)))};
                   }});
  cases.push_back({"product_of_inputs",
                   {{13, 21, 70}, {1, 64, 128}, {5, 0, 7}, {3, 4, 0}, {1, 1, 1}, {20, 600, 17}, {280, 9, 33}},
                   [](CaseBuilder& b) -> Values {
                     return {b.product(b.data({b.size(0), b.size(1)}), b.data({b.size(1), b.size(2)}))};
                   }});
  cases.push_back({"product_of_dots", {{1, 37}, {3, 9}, {9, 2}}, [](CaseBuilder& b) -> Values {
                     const ir::Value y =
                         b.product(b.data({2, b.size(0), 43}), b.transpose(b.data({2, b.size(1), 43}), {0, 2, 1}));
                     return {b.relu(b.sum(y, b.data({b.size(1)})))};
                   }});
  cases.push_back({"product_with_computed_weights", {{5}}, [](CaseBuilder& b) -> Values {
                     const ir::Value levels = b.cast(b.weights({3, 32, 70}, integers(-8, 7), kInt4), kFloat32);
                     const ir::Value scaled = b.map(kMul, {b.sum(levels, b.weights({70})), b.weights({3, 1, 70})});
                     return {b.product(b.data({b.size(), 96}), b.reshape(scaled, {96, 70}))};
                   }});
  cases.push_back(
      {"product_over_nothing", fixed(), [](CaseBuilder& b) -> Values { return {linear(b, b.data({5, 0}), 9)}; }});
  cases.push_back({"product_of_transposes", {{10, 35}, {67, 2}}, [](CaseBuilder& b) -> Values {
                     const ir::Value left = b.transpose(b.data({27, b.size(0)}), {1, 0});
                     return {b.product(left, b.transpose(b.data({b.size(1), 27}), {1, 0})),
                             b.product(left, b.transpose(b.weights({75, 27}), {1, 0}))};
                   }});
  cases.push_back({"product_of_slices", {{9}, {40}}, [](CaseBuilder& b) -> Values {
                     const ir::Value left = b.slice_axis(b.data({b.size(), 50}), 1, 3, 24);
                     const ir::Value weights = b.weights({48, 50});
                     return {b.product(left, b.slice(weights, {47, 1}, {-2, 1}, {24, 33})),
                             b.product(left, b.slice(weights, {0, 2}, {1, 1}, {24, b.size()}))};
                   }});
  cases.push_back({"product_with_weights_on_the_left", {{21}, {1}}, [](CaseBuilder& b) -> Values {
                     return {b.product(b.weights({18, 40}), b.data({3, 40, b.size()}))};
                   }});
  cases.push_back({"batched_products", {{2, 9}, {1, 1}, {0, 3}, {3, 35}}, [](CaseBuilder& b) -> Values {
                     const ir::Value x = b.data({b.size(0), 3, b.size(1), 20});
                     return {b.product(x, b.weights({20, 18})), b.product(x, b.weights({3, 20, 7})),
                             b.product(x, b.data({b.size(0), 1, 20, 33})), b.product(x, b.transpose(x, {0, 1, 3, 2}))};
                   }});
}

// [depth, columns], with a scale and perhaps a zero for each block of a column, stored in either order.
ir::Value dequantized(CaseBuilder& b, const Extents& sides, DType type, int64_t block, bool has_zeros, bool transposes,
                      DType scales = kFloat32) {
  const int64_t depth = sides[0];
  const int64_t columns = sides[1];
  const int64_t blocks = (depth + block - 1) / block;
  const int64_t levels = int64_t{1} << bits_of(type);
  const Fill codes = is_signed(type) ? integers(-levels / 2, levels / 2 - 1) : integers(0, levels - 1);
  const auto stored = [&](int64_t rows) { return transposes ? Shape{columns, rows} : Shape{rows, columns}; };
  const auto per_block = [&](const Fill& fill, DType kept_as) {
    const ir::Value numbers =
        b.weights(transposes ? Extents{columns, blocks, 1} : Extents{blocks, 1, columns}, fill, kept_as);
    const ir::Value all =
        b.broadcast(numbers, transposes ? Shape{columns, blocks, block} : Shape{blocks, block, columns});
    return b.cast(b.slice(b.reshape(all, stored(blocks * block)), {0, 0}, {1, 1}, stored(depth)), kFloat32);
  };
  ir::Value steps = b.cast(b.weights(evaluate(stored(depth), {}), codes, type), kFloat32);
  if (has_zeros) steps = b.map(kSub, {steps, per_block(codes, type)});
  const ir::Value weights = b.map(kMul, {steps, per_block(normal(0, 0.25 / static_cast<double>(levels)), scales)});
  return transposes ? b.transpose(b.cast(weights, scales), {1, 0}) : b.cast(weights, scales);
}

void add_coded_weights(Cases& cases) {
  for (const DType type : {kUint2, kInt4, kUint4, kInt8, kUint8}) {
    cases.push_back(
        {typed("product_with_coded_weights", type), {{1}, {2}, {3}, {4}, {5}, {70}}, [type](CaseBuilder& b) -> Values {
           const auto times = [&](int64_t columns, int64_t block, bool has_zeros, bool transposes) {
             const ir::Value weights = dequantized(b, {72, columns}, type, block, has_zeros, transposes);
             return b.relu(b.sum(b.product(b.data({b.size(), 72}), weights), b.weights({columns})));
           };
           return {times(83, 16, true, true), times(64, 32, false, true), times(130, 32, true, false),
                   times(70, 72, false, false)};
         }});
  }
  cases.push_back({"product_of_halves_with_coded_weights", {{1}, {21}}, [](CaseBuilder& b) -> Values {
                     const auto times = [&](DType type, int64_t block, bool has_zeros) {
                       return b.product(b.data({b.size(), 512}, normal(), kFloat16),
                                        dequantized(b, {512, 150}, type, block, has_zeros, true, kFloat16));
                     };
                     return {times(kUint4, 16, true), times(kInt4, 32, false), times(kUint8, 64, true)};
                   }});
  cases.push_back({"sibling_products_with_coded_weights", {{1}, {9}}, [](CaseBuilder& b) -> Values {
                     const ir::Value x = b.data({1, b.size(), 1064});
                     const ir::Value scattered = b.transpose(b.data({48, b.size()}), {1, 0});
                     return {b.product(x, dequantized(b, {1064, 40}, kUint4, 32, true, true)),
                             b.product(x, dequantized(b, {1064, 50}, kInt8, 48, false, false)),
                             b.product(scattered, dequantized(b, {48, 64}, kInt4, 16, false, true))};
                   }});
}

void add_types(Cases& cases) {
  for (const DType type : {kFloat16, kBfloat16, kFloat64, kInt32, kInt64}) {
    cases.push_back({typed("product", type), {{7}, {34}}, [type](CaseBuilder& b) -> Values {
                       const Fill fill = is_float(type) ? normal() : integers(-(1 << 30), 1 << 30);
                       const ir::Value x = b.data({b.size(), 40}, fill, type);
                       return {b.sum(b.product(x, b.weights({40, 35}, fill, type)), b.weights({35}, fill, type)),
                               b.product(x, b.data({40, 9}, fill, type))};
                     }});
  }
  for (const auto& [type, result] :
       {std::pair(kInt8, kInt32), {kUint8, kInt32}, {kInt16, kInt32}, {kFloat16, kFloat32}}) {
    cases.push_back({typed("widening_product", type), {{11}, {1}, {2}}, [type, result](CaseBuilder& b) -> Values {
                       const Fill fill =
                           is_float(type) ? integers(-12, 12) : integers(-128, 127);  // so that a sum fits fp16
                       const auto times_weights = [&](ir::Value x) {
                         return b.product(x, b.weights({x->shape[1].constant(), 83}, fill, type), result);
                       };
                       return {times_weights(b.data({b.size(), 2071}, fill, type)),
                               times_weights(b.transpose(b.data({22, b.size()}, fill, type), {1, 0}))};
                     }});
  }
  cases.push_back({"product_of_infinities", fixed(), [](CaseBuilder& b) -> Values {
                     std::vector<double> values(61, 0.5);
                     values[3] = kInfinity;
                     values[44] = kNan;
                     return {b.relu(linear(b, b.data({9, 17}, cycle(values)), 21))};
                   }});
}

// As DequantizeLinear is lowered.
ir::Value dequantised(CaseBuilder& b, ir::Value bytes, ir::Value zero, ir::Value scale) {
  return b.map(kMul, {b.map(kSub, {b.cast(bytes, kFloat32), b.cast(zero, kFloat32)}), scale});
}

void add_quantised(Cases& cases) {
  cases.push_back(
      {"quantised_products", {{70}, {1}}, [](CaseBuilder& b) -> Values {
         const ir::Value x = dequantised(b, b.data({2, b.size(), 256}, integers(0, 255), kUint8),
                                         b.data({}, integers(90, 140), kUint8), b.data({}, normal(0.1, 0.01)));
         const auto by_column = [&](DType type, int64_t zero) {
           const ir::Value bytes = b.weights({40, 256}, type == kInt8 ? integers(-127, 127) : integers(0, 255), type);
           return b.transpose(
               dequantised(b, bytes, b.weights({40, 1}, integers(zero / 2, zero), type), b.weights({40, 1})), {1, 0});
         };
         return {b.product(x, b.concat({by_column(kInt8, 0), by_column(kInt8, 0)}, 1)),
                 b.product(x, by_column(kUint8, 150)), b.product(x, b.transpose(x, {0, 2, 1}))};
       }});
  for (const DType type : {kFloat8E4M3FN, kFloat8E5M2}) {
    // The numbers are small and whole, as the float8 cores would round a sum of others.
    cases.push_back({typed("quantised_products", type), {{70}, {1}}, [type](CaseBuilder& b) -> Values {
                       const auto scaled = [&](ir::Value codes, ir::Value scale) {
                         return dequantised(b, codes, b.scalar(type, 0), scale);
                       };
                       const ir::Value x =
                           scaled(b.data({2, b.size(), 384}, integers(-7, 7), type), b.data({}, normal(0.1, 0.01)));
                       const ir::Value image =
                           scaled(b.data({1, 32, b.size(), 3}, integers(-7, 7), type), b.scalar(kFloat32, 0.05));
                       const ir::Value filters =
                           scaled(b.weights({24, 32, 3, 3}, integers(-7, 7), type), b.weights({24, 1, 1, 1}));
                       return {b.product(x, scaled(b.weights({384, 72}, integers(-7, 7), type), b.weights({72}))),
                               b.product(x, b.transpose(x, {0, 2, 1})),
                               b.convolution(image, filters, {{{1, 1}, {1, 1}, {1, 1}}, 1}, {b.size(), 3})};
                     }});
  }
  cases.push_back({"quantised_product_of_halves", {{9}}, [](CaseBuilder& b) -> Values {
                     const auto scaled = [&](ir::Value bytes) {
                       return b.cast(dequantised(b, bytes, b.scalar(kInt8, 0), b.scalar(kFloat32, 0x1p-7)), kFloat16);
                     };
                     return {b.product(scaled(b.data({b.size(), 256}, integers(-128, 127), kInt8)),
                                       scaled(b.weights({256, 40}, integers(-127, 127), kInt8)))};
                   }});
  cases.push_back({"quantised_convolutions", {{7}}, [](CaseBuilder& b) -> Values {
                     const ir::Value x = dequantised(b, b.data({2, 32, b.size(), 6}, integers(-128, 127), kInt8),
                                                     b.scalar(kInt8, -100), b.scalar(kFloat32, 0.05));
                     const auto convolved = [&](const Extents& filters, int64_t pad, int64_t groups) {
                       const ir::Value weights = dequantised(b, b.weights(filters, integers(-127, 127), kInt8),
                                                             b.scalar(kInt8, 0), b.weights({filters[0], 1, 1, 1}));
                       return b.convolution(x, weights, {{{1, 1}, {1, 1}, {pad, pad}}, groups}, {b.size(), 6});
                     };
                     // Smaller filters would be folded into floats.
                     return {convolved({24, 32, 3, 3}, 1, 1), convolved({40, 32, 1, 1}, 0, 1),
                             convolved({32, 1, 7, 7}, 3, 32)};
                   }});
}

void add_epilogues(Cases& cases) {
  const std::vector<Extents> rows = {{14}, {1}, {70}};
  cases.push_back({"feed_forward", rows, [](CaseBuilder& b) -> Values {
                     const ir::Value x = b.data({2, b.size(), 48});
                     return {
                         b.normalize(b.sum(linear(b, b.map(kGelu, {linear(b, x, 136)}), 48), x), {{2}, 1e-5, true})};
                   }});
  cases.push_back({"product_bias_residual_clip", rows, [](CaseBuilder& b) -> Values {
                     const ir::Value sum = b.sum(b.data({b.size(), 70}), linear(b, b.data({b.size(), 530}), 70));
                     return {b.with_scalar(kMin, b.relu(sum), 2)};
                   }});
  cases.push_back({"product_with_two_outputs", rows, [](CaseBuilder& b) -> Values {
                     const ir::Value y = linear(b, b.data({b.size(), 32}), 40);
                     return {b.map(kMul, {y, b.map(kSigmoid, {y})}), y};
                   }});
  cases.push_back({"product_steps_in_another_order", rows, [](CaseBuilder& b) -> Values {
                     const ir::Value y = b.product(b.data({b.size(), 16}), b.weights({16, 24}));
                     const ir::Value bounded = b.with_scalar(kMax, b.with_scalar(kMin, y, -0.5), 0.25);
                     const ir::Value shifted = b.sum(b.relu(linear(b, y, 24)), b.weights({24}));
                     return {b.sum(b.sum(bounded, b.data({b.size(), 1})), shifted)};
                   }});
  cases.push_back({"product_split_into_heads", rows, [](CaseBuilder& b) -> Values {
                     const ir::Value y = linear(b, b.data({2, b.size(), 24}), 48);
                     return {b.transpose(b.reshape(y, {2, b.size(), 3, 16}), {0, 2, 1, 3}),
                             b.cast(b.transpose(linear(b, y, 20), {0, 2, 1}), kFloat16)};
                   }});
}

}  // namespace

void add_product_cases(Cases& cases) {
  add_shapes(cases);
  add_types(cases);
  add_quantised(cases);
  add_coded_weights(cases);
  add_epilogues(cases);
}

}  // namespace glowplug::testing
