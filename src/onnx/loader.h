#pragma once

#include <filesystem>
#include <string>

#include "onnx/metadata.h"
#include "onnx/model.h"

namespace glowplug::importer {

struct LoadedModel : Model {
  Metadata metadata;
};

// These take a serialised ModelProto or ONNX's text syntax, and check it.
LoadedModel load_file(const std::filesystem::path& path);
LoadedModel load_bytes(std::string bytes);

}  // namespace glowplug::importer
