#include <cmath>

#include "support/cases/families.h"

namespace glowplug::testing {
namespace {

enum class Bias : uint8_t { kNone, kDense, kPadding, kLowestPadding, kEmptyRows, kSomeFilled };

struct Variant {
  int64_t head_size = 32;
  Bias bias = Bias::kNone;
  bool causal = false;
  bool zero_nan_weights = false;
  std::optional<double> fill;
  int64_t key_heads = 2;
  int64_t value_size = 0;  // the head size, if 0
  DType type = kFloat32;
};

constexpr int64_t kBatch = 2;
constexpr int64_t kHeads = 2;

// The first sequence is whole, and the last third of the others is padding.
Fill padding(double masked) {
  return [masked](const Tensor& tensor, std::mt19937&) {
    const int64_t keys = tensor.extents().back();
    for (int64_t index = 0; index < tensor.size(); ++index) {
      tensor.set_float(index, index >= keys && index % keys > keys * 2 / 3 ? masked : 0);
    }
  };
}

ir::Value bias_of(CaseBuilder& b, const Variant& variant) {
  const Dim& queries = b.size(0);
  const Dim& keys = b.size(1);
  switch (variant.bias) {
    case Bias::kDense: return b.data({1, kHeads, queries, keys}, normal(0, 2), variant.type);
    case Bias::kPadding: return b.data({kBatch, 1, 1, keys}, padding(-kInfinity), variant.type);
    case Bias::kLowestPadding:
      return b.data({kBatch, 1, 1, keys}, padding(std::numeric_limits<float>::lowest()), variant.type);
    case Bias::kEmptyRows: return b.data({kBatch, 1, queries, 1}, cycle({0, -kInfinity, 0}), variant.type);
    case Bias::kSomeFilled: return b.data({kBatch, 1, queries, keys}, cycle({0, -2, 1, -2, 0, -2, -2}), variant.type);
    case Bias::kNone: break;
  }
  return nullptr;
}

// Scores have a deviation of about 3, so that a few keys take most of each row's weight.
Values attend(CaseBuilder& b, const Variant& variant) {
  const auto heads = [&](int64_t count, const Dim& tokens, int64_t size, double deviation) {
    return b.transpose(b.data({kBatch, tokens, count, size}, normal(0, deviation), variant.type), {0, 2, 1, 3});
  };
  const ir::Value q = heads(kHeads, b.size(0), variant.head_size, 3);
  const ir::Value k = heads(variant.key_heads, b.size(1), variant.head_size, 1);
  const ir::Value v =
      heads(variant.key_heads, b.size(1), variant.value_size > 0 ? variant.value_size : variant.head_size, 1);
  const ir::Value bias = bias_of(b, variant);
  ir::Attention how{1 / std::sqrt(variant.head_size), bias != nullptr, {}, variant.zero_nan_weights, variant.fill};
  if (variant.causal) how.causal_offset = b.size(1) - b.size(0);
  return {b.attention(q, k, v, bias, how)};
}

}  // namespace

void add_attention_cases(Cases& cases) {
  const auto add = [&](const std::string& name, const Variant& variant,
                       std::vector<Extents> sizes = {{19, 19}, {1, 70}, {67, 131}}) {
    cases.push_back({name, std::move(sizes), [variant](CaseBuilder& b) { return attend(b, variant); }});
  };
  add("attention_32", {}, {{19, 19}, {0, 5}, {3, 0}, {1, 1}, {130, 67}, {5, 600}});
  add("attention_64_padded", {.head_size = 64, .bias = Bias::kPadding});
  add("attention_64_padded_with_lowest", {.head_size = 64, .bias = Bias::kLowestPadding});
  add("attention_80_biased", {.head_size = 80, .bias = Bias::kDense});
  add("attention_odd_sizes", {.head_size = 13, .value_size = 7});
  add("attention_causal", {.head_size = 64, .causal = true});
  add("attention_causal_grouped_padded", {.bias = Bias::kPadding, .causal = true, .key_heads = 1});
  add("attention_empty_rows_give_nan", {.bias = Bias::kEmptyRows});
  add("attention_with_filled_scores", {.bias = Bias::kSomeFilled, .fill = -2});
  add("attention_empty_rows_give_zero", {.bias = Bias::kEmptyRows, .zero_nan_weights = true});
  add("attention_before_any_key_gives_nan", {.causal = true}, {{70, 9}});
  add("attention_before_any_key_gives_zero", {.causal = true, .zero_nan_weights = true}, {{70, 9}});
  for (const DType type : {kFloat16, kBfloat16, kFloat64})
    add(typed("attention", type), {.bias = Bias::kPadding, .type = type}, {{19, 21}});

  cases.push_back(
      {"self_attention_block", {{17}, {1}, {70}}, [](CaseBuilder& b) -> Values {
         const ir::Value x = b.data({kBatch, b.size(), 64});
         const ir::Value merged = b.sum(b.product(x, b.weights({64, 192}, normal(0, 0.2))), b.weights({192}));
         const auto part = [&](int which) {
           return b.transpose(b.reshape(b.slice_axis(merged, 2, 64 * which, 64), {kBatch, b.size(), kHeads, 32}),
                              {0, 2, 1, 3});
         };
         const ir::Value heads = b.attention(part(0), part(1), part(2), nullptr, {1 / std::sqrt(32), false, {}, false});
         const ir::Value gated =
             b.map(kMul, {b.reshape(b.transpose(heads, {0, 2, 1, 3}), x->shape), b.weights({64}, normal(1))});
         return {b.sum(b.product(gated, b.weights({64, 64})), x)};
       }});
}

}  // namespace glowplug::testing
