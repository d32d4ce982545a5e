#pragma once

#include "onnx/loader.h"
#include "session/options.h"

// What calibrating and checking need of a model's file, besides sessions.
namespace glowplug {

using importer::CalibrationTable;
using importer::NodeOutline;
using importer::outline_file;

// The values that int8 needs a range for, each with a range of 0.
CalibrationTable blank_table(const std::filesystem::path& model);
void write_qdq_model(const std::filesystem::path& model, const CalibrationTable& table, const Options& options,
                     const std::filesystem::path& target);

}  // namespace glowplug
