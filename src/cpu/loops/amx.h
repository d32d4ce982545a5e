#pragma once

#include "cpu/loops/panel.h"

// Products on Intel's matrix unit. They read the same operands and panels as the vector loops, and copy them into the
// unit's own layout as they go, so a product can take whichever is the faster at its sizes.
namespace glowplug::cpu {

inline constexpr int64_t kAmxSide = 32;  // of a block of results

struct AmxLoop {
  ProductLoop multiply;
  int64_t step_depth;  // the rows of a panel that the unit takes at once
  int64_t terms;       // that each element becomes

  // What the left operand's copy takes. `depth` counts rows of the panels.
  int64_t left_bytes(int64_t rows, int64_t depth) const {
    return round_up(rows, kAmxSide) * divide_up(depth, step_depth) * terms * kCacheLine;
  }
  int64_t scratch_bytes(int64_t rows, int64_t depth) const;
};

// For panels of fp32, bf16 or int8, if the processor has the unit and the system lets us use it. An fp32 element is
// split into three bf16 terms, which keeps its accuracy, unless it `may_round` to one.
std::optional<AmxLoop> amx_loop(DType type, bool may_round);

}  // namespace glowplug::cpu
