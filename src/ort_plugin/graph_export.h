#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ort_plugin/ort.h"

// Turns ONNX Runtime's graphs back into ONNX, for Glowplug's own importer.
namespace glowplug::ort_plugin {

// For each of the graph's nodes, why Glowplug cannot take it, if it cannot.
std::vector<std::optional<std::string>> refusals(Ort::ConstGraph graph, const std::vector<Ort::ConstNode>& nodes);

// A serialised model of a partition, with the inputs and outputs of the node that replaces it.
// Only `model_inputs` keep their shapes, which ONNX Runtime enforces. Any other shape is a note, which may be stale.
std::string export_partition(Ort::ConstGraph graph, Ort::ConstNode fused, const std::set<std::string>& model_inputs);

}  // namespace glowplug::ort_plugin
