#pragma once

#include <string_view>

#include "gpu/codegen/frame.h"

namespace glowplug::gpu {

// Some of a region's steps, as a skeleton runs them: on `lanes` neighbouring columns at a time.
struct StepRange {
  int first = 0;
  int end = 0;
  int lanes = 1;
  int result = -1;  // the step whose value goes back to the skeleton
};

// The steps from the anchor on, or all if there is none.
StepRange epilogue_of(const ir::Region& region, int lanes);
// The steps that compute a row anchor's operand.
StepRange prologue_of(const ir::Region& region, int lanes);

// Writes a struct that runs the steps in three parts, so that a skeleton can start the loads early:
//   Columns fetch_column(p, at)   the loads of constants that are the same for all rows
//   prefetch_column(p, at)        brings those as far as L2
//   Fetched fetch(p, at)          the other loads
//   finish(p, at, fetched, columns[, anchor[, moments]])
void write_steps(SourceWriter& writer, std::string_view name, const Frame& frame, const StepRange& range);

struct FetchRegisters {
  int by_row = 0;
  int by_column = 0;
};
// The registers that a Fetched and a Columns take.
FetchRegisters fetch_registers(const Job& job, const Frame& frame, const StepRange& range);

}  // namespace glowplug::gpu
