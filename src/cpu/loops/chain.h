#pragma once

#include <optional>
#include <span>

#include "cpu/loops/tile.h"
#include "ir/element_op.h"

// Several steps of fp32 arithmetic in one pass, with the running value in registers.
namespace glowplug::cpu {

enum class LinkOp : uint8_t {
  kAdd,
  kSub,
  kSubFrom,
  kMul,
  kDiv,
  kDivInto,
  kMin,
  kMax,
  kAtMost,  // these two are quicker, for an operand that is no NaN
  kAtLeast,
  kWhereNegative,  // keeps the running value where the operand is negative, and takes the operand elsewhere
  kRound,          // these two have no operand
  kToWhole,        // as a cast to int32 and back, for a value that fits or a NaN
};

constexpr bool has_operand(LinkOp op) { return op < LinkOp::kRound; }

// The link that does `op` with the running value as its first operand or, if `reversed`, as its second.
constexpr std::optional<LinkOp> link_op(ir::ElementOp op, bool reversed) {
  switch (op) {
    case ir::ElementOp::kAdd: return LinkOp::kAdd;
    case ir::ElementOp::kSub: return reversed ? LinkOp::kSubFrom : LinkOp::kSub;
    case ir::ElementOp::kMul: return LinkOp::kMul;
    case ir::ElementOp::kDiv: return reversed ? LinkOp::kDivInto : LinkOp::kDiv;
    case ir::ElementOp::kMin: return LinkOp::kMin;
    case ir::ElementOp::kMax: return LinkOp::kMax;
    default: return std::nullopt;
  }
}

struct Link {
  LinkOp op;
  Tile operand;
  bool repeated = false;  // the operand has one element in each row, which stands for the whole row
};

// A chain may start from int32, int8 or uint8. It may end in either of the last two if its values fit an int32.
struct ChainEnds {
  DType in = DType::kFloat32;
  DType out = DType::kFloat32;
};

// `out` may be `in` or an operand, if their elements have one size.
void run_chain(Tile in, std::span<const Link> links, Tile out, int64_t rows, int64_t columns, ChainEnds ends = {});

}  // namespace glowplug::cpu
