#pragma once

#include <filesystem>
#include <string>

#include "onnx/model.h"

namespace glowplug::importer {

// These take a serialised ModelProto or ONNX's text syntax, and check it.
Model load_file(const std::filesystem::path& path);
Model load_bytes(std::string bytes);

}  // namespace glowplug::importer
