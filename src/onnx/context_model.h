#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "onnx/archive.h"
#include "onnx/file_bytes.h"

namespace onnx {
class ModelProto;
}

// A compiled model is one EPContext node, whose archive holds the original model beside what was built for it.
namespace glowplug::importer {

inline constexpr const char* kContextOperator = "EPContext";
inline constexpr const char* kContextSource = "Glowplug";  // the node's attribute `source`

// The bytes that a model was made from.
struct ModelSource {
  std::string_view model;
  Sections external_data;                               // by location
  std::vector<std::shared_ptr<const FileBytes>> files;  // hold all the views
  std::vector<std::filesystem::path> paths;             // of the model, if it is a file of its own, and of its data
  std::optional<Sections> compiled;                     // the whole archive, if it came in one
};

// Where the other files of a compiled model are. Either may be empty.
struct ContextPlaces {
  std::filesystem::path file;  // of the model, if it comes as bytes
  std::filesystem::path original_folder;
};

// The original of one of Glowplug's compiled models, which was read from `path`, or nothing for any other model.
// An original that was left out is looked for in `original_folder`, or else beside `path`.
std::optional<ModelSource> open_context_model(onnx::ModelProto& proto, const std::optional<std::filesystem::path>& path,
                                              const std::filesystem::path& original_folder);

// Gives the original the inputs and outputs of the compiled model, which ONNX Runtime may have put in another order.
void adopt_interface(const onnx::ModelProto& compiled, onnx::ModelProto& original);

// NAME_ctx.onnx, beside the original.
std::filesystem::path default_context_path(const std::filesystem::path& original);

struct ContextSettings {
  std::filesystem::path path;
  bool embeds = false;
  bool strips_weights = false;
  std::string architectures;
};

// Throws if writing would destroy the source, or cannot work for it.
void check_context_settings(const ModelSource& source, const ContextSettings& settings);

// Each file is replaced whole, or not at all.
struct ContextModel {
  std::filesystem::path path;
  std::string bytes;
  void save() const;
};
// Writes the side file, if there is to be one. `built` joins the original in the archive.
ContextModel make_context_model(const ModelSource& source, Sections built, const ContextSettings& settings);

}  // namespace glowplug::importer
