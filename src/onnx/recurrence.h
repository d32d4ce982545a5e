#pragma once

#include "onnx/expansion.h"

namespace glowplug::importer {

// Runs `step_op` once for each row of the `scanned` values. It takes e.inputs(input_count), the states and the rows,
// and gives the new states and one row. The results are the last states and the stacked rows.
ValueIds add_recurrence(Expansion& e, const Operator& step_op, size_t input_count, const ValueIds& states,
                        const ValueIds& scanned);

}  // namespace glowplug::importer
