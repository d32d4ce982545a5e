#pragma once

#include <filesystem>

#include "ort_plugin/ort.h"
#include "session/options.h"

// In a model that ONNX Runtime compiles, each partition becomes the one node of a compiled model of Glowplug's.
namespace glowplug::ort_plugin {

bool is_context_node(Ort::ConstNode node);

// Compiles `partition`, which `fused` replaces in the model at `model_path`. `number` tells their side files apart.
Ort::Node make_context_node(std::string partition, Ort::ConstNode fused, Options options,
                            const std::filesystem::path& model_path, int number);

}  // namespace glowplug::ort_plugin
