#pragma once

#include <filesystem>
#include <string>

#include "onnx/context_model.h"
#include "onnx/metadata.h"
#include "onnx/model.h"

namespace glowplug::importer {

struct LoadedModel : Model {
  Metadata metadata;
  ModelSource source;
};

// Where the other files of a compiled model are. Either may be empty.
struct ContextPlaces {
  std::filesystem::path file;  // of the model, if it comes as bytes
  std::filesystem::path original_folder;
};

// These take a serialised ModelProto or ONNX's text syntax, and check it. A compiled model gives its original.
LoadedModel load_file(const std::filesystem::path& path, const ContextPlaces& places = {});
LoadedModel load_bytes(std::string bytes, const ContextPlaces& places = {});

// Gives the weights that it has stepped over.
std::vector<std::string_view> parse_model(std::string_view bytes, onnx::ModelProto& proto);

}  // namespace glowplug::importer
