#pragma once

#include <functional>
#include <memory>

#include "onnx/context_model.h"
#include "onnx/weight_store.h"

namespace onnx {
class NodeProto;
}  // namespace onnx

namespace glowplug::importer {

// A model's message, with its functions inlined and its large weights left in their files.
struct ParsedModel {
  // The model lies in the last of the source's files. A compiled one gives its original.
  static ParsedModel open(ModelSource source, const ContextPlaces& places, const onnx::ModelProto* compiled = nullptr);
  // Gives the action the model in a file, and names the file in any error.
  static void with_file(const std::filesystem::path& path, const ContextPlaces& places,
                        const std::function<void(ParsedModel&)>& action);

  // Writes one file that holds all the weights.
  void save(const std::filesystem::path& path);

  std::shared_ptr<onnx::ModelProto> proto;
  WeightStore store;
  ModelSource source;
};

// Takes a serialised ModelProto or ONNX's text syntax, and gives the weights that it has stepped over.
std::vector<std::string_view> parse_model(std::string_view bytes, onnx::ModelProto& proto);

// Its inputs, and every name that its subgraphs read.
std::vector<std::string> names_read_by(const onnx::NodeProto& node);
bool is_standard(const onnx::NodeProto& node, std::string_view op_type);
// Its own, or else its first output's.
const std::string& node_name(const onnx::NodeProto& node);

}  // namespace glowplug::importer
