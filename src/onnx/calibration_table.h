#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>

namespace glowplug::importer {

// The magnitude that int8's 127 stands for, by the name of a value.
struct CalibrationTable {
  static constexpr float kLevels = 127;

  std::map<std::string, float> ranges;
  std::optional<uint64_t> fingerprint;  // of the model's weights; only Glowplug's own tables have one
  std::string source;                   // for errors

  // Takes Glowplug's text, TensorRT's text, or ONNX Runtime's calibration.flatbuffers.
  static CalibrationTable read(const std::filesystem::path& path);
  std::string text() const;
};

}  // namespace glowplug::importer
