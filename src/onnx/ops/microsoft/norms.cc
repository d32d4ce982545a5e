#include "onnx/ops/families.h"
#include "onnx/ops/quantization.h"

namespace glowplug::importer {
namespace {

Expr scaled_norm(const Lowering& c, const Expr& x, const Expr& scale, bool centred) {
  return normalize(x, {x.rank() - 1}, c.node.get("epsilon", 1e-12), centred) * scale.cast(x.dtype());
}

// Input 3 is the norm's own bias, which the simplified norm lacks.
void skip_norm(Lowering& c, bool centred) {
  const size_t bias = centred ? 4 : 3;
  const Expr x = c.node.has_input(bias) ? c.input(0) + c.input(bias) : c.input(0);
  const Expr sum = x + c.input(1);
  const Expr y = scaled_norm(c, sum, c.input(2), centred);
  c.set(centred && c.node.has_input(3) ? y + c.input(3) : y);
  c.set(3, sum);
  const std::vector<int> last{sum.rank() - 1};
  const Expr mean = centred ? sum.widened().reduce(Reduction::kMean, last) : sum.widened().like(0);
  const Expr spread = ((sum.widened() - mean) * (sum.widened() - mean)).reduce(Reduction::kMean, last);
  c.set(1, mean.broadcast(spread.shape()));
  c.set(2, 1 / sqrt(spread + c.node.get("epsilon", 1e-12)));
}

// `read` gives rows of the table that an input holds, or all of it.
using TableReader = std::function<Expr(size_t input, const std::optional<Expr>& rows)>;

void embed(Lowering& c, const TableReader& read, const std::optional<Expr>& positions) {
  const Expr ids = c.input(0, 2);
  Expr sum = read(2, ids) + read(3, positions.value_or(c.iota(ids.size(1))));
  if (c.node.has_input(1)) sum = sum + read(4, c.input(1, 2));
  c.set(scaled_norm(c, sum, read(5, {}), true) + read(6, {}));
  c.set(1, c.node.has_input(7) ? equal(c.input(7, 2), 1).cast(DType::kInt32).sum(1).flatten()
                               : c.scalar(DType::kInt32, 0).broadcast({ids.size(0)}));
  c.set(2, sum);
}

}  // namespace

void add_microsoft_norms(Registry& registry) {
  registry.add("com.microsoft.SkipLayerNormalization", [](Lowering& c) { skip_norm(c, true); });
  registry.add("com.microsoft.SkipSimplifiedLayerNormalization", [](Lowering& c) { skip_norm(c, false); });
  registry.add("com.microsoft.EmbedLayerNormalization", [](Lowering& c) {
    embed(
        c, [&](size_t input, const auto& rows) { return rows ? c.input(input, 2).take(0, *rows) : c.input(input, 1); },
        c.optional_input(8));
  });
  registry.add("com.microsoft.QEmbedLayerNormalization", [](Lowering& c) {
    embed(c,
          [&](size_t input, const auto& rows) {
            Quantized table = quantized_input(c, input, input + 6, input + 11);
            if (rows) table.values = table.values.take(0, *rows);
            return table.real();
          },
          {});
  });
}

}  // namespace glowplug::importer
