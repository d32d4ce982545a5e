#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "onnx/model.h"

namespace onnx {
class ModelProto;
class NodeProto;
class OpSchema;
}  // namespace onnx

namespace glowplug::importer {

// Parses ONNX's text syntax.
void parse_text(std::string_view text, onnx::ModelProto& model);
// Replaces each call of a model-local function by its body.
void inline_functions(onnx::ModelProto& model);

// ONNX's definitions of the operators, at the versions that one model imports.
class Schemas {
 public:
  explicit Schemas(const onnx::ModelProto& model);

  // Checks the node against its schema, and gives it that schema's default attributes.
  // The result has its operator, opset and signature.
  Node identify(onnx::NodeProto& proto);

 private:
  std::map<std::string, int> opsets_;
  std::map<const onnx::OpSchema*, std::shared_ptr<const Signature>> signatures_;
};

}  // namespace glowplug::importer
