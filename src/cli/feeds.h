#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "session/session.h"

namespace glowplug::cli {

// Where the command line says that a model's inputs come from.
struct InputSources {
  std::vector<std::string> assignments;  // "name=file"
  std::vector<std::filesystem::path> files;
  std::vector<std::string> shapes;      // "ids:1x128,mask:1x128"
  std::vector<std::string> axis_sizes;  // "batch:8"
  uint64_t seed = 0;
};

struct InputFile {
  std::string name;
  std::filesystem::path path;
  Tensor tensor;
};

// A bare file goes to the input that its tensor or the file itself is named after, or else to the first still free.
std::vector<InputFile> read_input_files(const std::vector<PortInfo>& inputs, const InputSources& sources);
Feeds to_feeds(const std::vector<InputFile>& files);

// As in ONNX's test data: input_0.pb, input_1.pb, ... each go to the port that they name, or else to that of their
// number. The role is "input" or "output".
Feeds read_values(const std::filesystem::path& folder, std::string_view role, const std::vector<PortInfo>& ports);

// The files, and generated values for the inputs that have none.
Feeds complete_feeds(const std::vector<PortInfo>& inputs, const InputSources& sources);

std::string list_names(const std::vector<PortInfo>& ports);  // "'ids', 'mask'"

}  // namespace glowplug::cli
