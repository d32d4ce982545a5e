#pragma once

#include <vector>

#include "onnx/calibration_table.h"

// Turns an fp32 model into a QDQ one: symmetric int8, with a scale for each activation and each channel of weights.
namespace glowplug::importer {

struct ParsedModel;

struct Quantization {
  std::optional<CalibrationTable> table;  // none for a model that is already quantised
  std::vector<std::string> fp32_nodes;    // names of nodes or operators to leave alone
};
void quantize(ParsedModel& model, const Quantization& how);

// The values that need a range, each with a range of 0.
CalibrationTable blank_table(ParsedModel& model);

}  // namespace glowplug::importer
