#pragma once

#include <optional>
#include <vector>

#include "core/assumptions.h"
#include "ir/graph.h"
#include "session/frame.h"

namespace glowplug::session {

// A graph, and the values that its input ports take.
struct Piece {
  ir::Graph graph;
  std::vector<ValueId> inputs;
};

// All that a variant takes for granted about a call, and where its symbols get their values.
struct Preconditions {
  // Each Dim in `shape` and `elements` is a constant or a single symbol.
  struct Operand {
    ValueId id;
    DType dtype;
    Shape shape;
    std::optional<Tensor> contents;  // if they were compiled in
  };
  // Elements that become symbols: those of a value, or the result of a little arithmetic on values and sizes.
  struct Reading {
    Assumptions before;  // what must hold for the arithmetic to be defined
    Piece arithmetic;    // with no nodes, its one input is read as it is
    std::vector<Dim> elements;

    Tensor evaluate(Frame& frame, Devices& devices, std::span<const int64_t> symbols) const;
  };

  std::vector<Operand> operands;
  std::vector<Reading> readings;
  Assumptions assumptions;

  // If they are met, frame.symbols holds this call's symbols.
  bool are_met(Frame& frame, Devices& devices) const;
};

}  // namespace glowplug::session
