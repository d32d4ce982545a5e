#pragma once

#include <utility>

#include "cpu/loops/tile.h"

namespace glowplug::cpu {

// The ElementLoop of a function of single elements, which the compiler vectorises where it can.
template <auto kFunction, class Result, class... Operand>
void loop_over(const Tile* operands, Tile out, int64_t rows, int64_t columns) {
  const auto run_row = [columns](Result* result, const Operand*... operand) {
    for (int64_t column = 0; column < columns; ++column)
      result[column] = static_cast<Result>(kFunction(operand[column]...));
  };
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    for (int64_t row = 0; row < rows; ++row)
      run_row(out.row<Result>(row), operands[kIndex].template row<Operand>(row)...);
  }(std::index_sequence_for<Operand...>());
}

}  // namespace glowplug::cpu
