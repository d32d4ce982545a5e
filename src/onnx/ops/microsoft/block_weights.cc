// Weights of a few bits each, with a scale for each block.
#include <array>

#include "onnx/ops/families.h"
#include "onnx/ops/quantization.h"

namespace glowplug::importer {
namespace {

int64_t bit_width(const Lowering& c) {
  const int64_t bits = c.node.get<int64_t>("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) fail(ErrorKind::kUnsupported, "bits is {}, expected 2, 4 or 8", bits);
  return bits;
}

// The fields of each byte along a new last axis, lowest first.
Expr fields(const Lowering& c, const Expr& bytes, int64_t bits) {
  const Expr shifts = (c.iota(8 / bits) * Dim(bits)).cast(DType::kUint8);
  return apply(ElementOp::kShiftRight, bytes.unsqueeze(bytes.rank()), shifts) & Dim((1 << bits) - 1);
}

// Stored bytes are seen in the narrow type that they hold, so that a product can read them where they lie.
Expr codes_of(const Lowering& c, const Expr& bytes) {
  const int64_t bits = bit_width(c);
  require(bytes.dtype() == DType::kUint8, "expected packed uint8 data, got {}", name_of(bytes.dtype()));
  if (bits == 8) return bytes;
  Shape shape = bytes.shape();
  shape.back() = shape.back() * (8 / bits);
  const ir::Value flat = bytes.flatten().value();
  const auto* stored = (flat->is<ir::Reshape>() ? flat->operands[0] : flat)->as<ir::Constant>();
  if (stored == nullptr) return fields(c, bytes, bits).reshape(shape);
  const Tensor& data = stored->tensor;
  return c.constant({bits == 4 ? DType::kUint4 : DType::kUint2, {data.size() * (8 / bits)}, data.data(), data.owner()})
      .reshape(shape);
}

Expr unpack(const Lowering& c, const Expr& bytes, const Dim& count) {
  return codes_of(c, bytes).slice(-1, 0, count).cast(DType::kFloat32);
}

void matmul_n_bits(Lowering& c) {
  const int64_t columns = c.positive("N");
  const int64_t depth = c.positive("K");
  const auto by_column = [&](size_t index) {
    return c.input(index).reshape({columns, floor_div(c.input(index).count(), columns)});
  };
  const auto by_weight = [&](const Expr& x) {
    return c.node.has_input(4) ? x.take(1, c.input(4, 1).slice(0, 0, depth))
                               : repeat_blocks(x, 1, c.positive("block_size"), depth);
  };
  const Expr scales = by_column(2).widened();
  Expr zeros = scales.like(1 << (bit_width(c) - 1));
  if (c.node.has_input(3))
    zeros = by_weight(is_float(c.input(3).dtype()) ? by_column(3).widened() : unpack(c, by_column(3), scales.size(1)));
  const Expr weights = (unpack(c, by_column(1), depth) - zeros) * by_weight(scales);
  const Expr y = matmul(c.input(0), weights.cast(c.input(0).dtype()).transpose({1, 0}));
  c.set(c.node.has_input(5) ? y + c.input(5, 1) : y);
}

// The 16 numbers of bitsandbytes' two 4-bit types.
Expr code_book(const Lowering& c) {
  constexpr std::array kFp4{0.0, 1.0 / 192, 2.0 / 3, 1.0, 1.0 / 3, 0.5, 1.0 / 6, 0.25};
  constexpr std::array kNf4{-1.0,
                            -0.6961928009986877,
                            -0.5250730514526367,
                            -0.39491748809814453,
                            -0.28444138169288635,
                            -0.18477343022823334,
                            -0.09105003625154495,
                            0.0,
                            0.07958029955625534,
                            0.16093020141124725,
                            0.24611230194568634,
                            0.33791524171829224,
                            0.44070982933044434,
                            0.5626170039176941,
                            0.7229568362236023,
                            1.0};
  const Tensor book(DType::kFloat32, {16});
  for (int i = 0; i < 16; ++i) book.set_float(i, c.node.flag("quant_type") ? kNf4[i] : i < 8 ? kFp4[i] : -kFp4[i - 8]);
  return c.constant(book);
}

void matmul_bnb4(Lowering& c) {
  const Shape shape{c.positive("N"), c.positive("K")};
  const Dim count = element_count(shape);
  const Expr codes = fields(c, c.input(1).flatten(), 4).reverse(1).flatten().slice(0, 0, count).cast(DType::kInt32);
  const Expr scales = repeat_blocks(c.input(2).flatten().widened(), 0, c.positive("block_size"), count);
  const Expr weights = (code_book(c).take(0, codes) * scales).cast(c.input(0).dtype()).reshape(shape);
  c.set(matmul(c.input(0), c.node.get<int64_t>("transB", 1) != 0 ? weights.transpose({1, 0}) : weights));
}

// Where it can, it gathers first, so that the table stays small.
void gather_block_quantized(Lowering& c) {
  const Expr table = c.input(0);
  const Expr indices = c.input(1);
  const int axis = normalize_axis(c.node.get<int64_t>("gather_axis", 0), table.rank());
  const int blocked = normalize_axis(c.node.get<int64_t>("quantize_axis", 1), table.rank());
  const bool is_packed = table.dtype() == DType::kUint8;
  require(!is_packed || blocked == table.rank() - 1, "uint8 data must be quantised along its last axis");
  const auto chosen = [&](size_t index) {
    return axis == blocked ? c.input(index, table.rank()) : c.input(index, table.rank()).take(axis, indices);
  };
  const auto numbers = [&](size_t index, const Dim& count) {
    return is_packed ? unpack(c, chosen(index), count) : chosen(index).cast(DType::kFloat32);
  };
  const Dim length = table.size(blocked) * (is_packed ? 8 / bit_width(c) : 1);
  const auto by_weight = [&](const Expr& x) {
    const int64_t block = c.node.has("block_size") ? c.positive("block_size") : 128;
    return repeat_blocks(x, blocked > axis ? blocked + indices.rank() - 1 : blocked, block, length);
  };
  const Expr zeros = c.node.has_input(3) ? by_weight(numbers(3, c.input(2).size(blocked)))
                                         : c.scalar(DType::kFloat32, is_packed ? 1 << (bit_width(c) - 1) : 0);
  const Expr y = ((numbers(0, length) - zeros) * by_weight(chosen(2).widened())).cast(c.input(2).dtype());
  c.set(axis == blocked ? y.take(axis, indices) : y);
}

}  // namespace

void add_microsoft_block_weights(Registry& registry) {
  registry.add("com.microsoft.MatMulNBits", matmul_n_bits);
  registry.add("com.microsoft.MatMulBnb4", matmul_bnb4);
  registry.add("com.microsoft.GatherBlockQuantized", gather_block_quantized);
}

}  // namespace glowplug::importer
