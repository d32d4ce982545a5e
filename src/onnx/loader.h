#pragma once

#include <filesystem>
#include <string>

#include "onnx/context_model.h"
#include "onnx/metadata.h"
#include "onnx/model.h"
#include "onnx/quantizer.h"

namespace glowplug::importer {

struct LoadedModel : Model {
  Metadata metadata;
  ModelSource source;
};

// What to change as a model loads.
struct Edits {
  std::optional<Quantization> int8;
  std::vector<std::string> outputs;  // if any, values of the main graph that replace the model's own
};

// These take a serialised ModelProto or ONNX's text syntax, and check it. A compiled model gives its original.
LoadedModel load_file(const std::filesystem::path& path, const ContextPlaces& places = {}, const Edits& edits = {});
LoadedModel load_bytes(std::string bytes, const ContextPlaces& places = {}, const Edits& edits = {});

// A node of the main graph, as the file has it.
struct NodeOutline {
  ir::Origin origin;
  std::vector<std::string> reads;
  std::vector<std::string> outputs;
};
std::vector<NodeOutline> outline_file(const std::filesystem::path& path, const ContextPlaces& places);

}  // namespace glowplug::importer
