#include "ort_plugin/context_nodes.h"

#include <onnx/onnx_pb.h>

#include "onnx/context_model.h"
#include "session/session.h"

namespace glowplug::ort_plugin {

bool is_context_node(Ort::ConstNode node) {
  Ort::ConstOpAttr attribute;
  std::string source;
  return node.GetOperatorType() == importer::kContextOperator && node.GetAttributeByName("source", attribute).IsOK() &&
         attribute != nullptr && attribute.GetValue(source).IsOK() && source == importer::kContextSource;
}

Ort::Node make_context_node(std::string partition, Ort::ConstNode fused, Options options,
                            const std::filesystem::path& model_path, int number) {
  if (options.context_file.empty()) {
    if (model_path.empty() && !options.context_embed) {
      fail(ErrorKind::kInvalidArgument, "this model has no path, so ep.context_file_path must name a file");
    }
    options.context_file = importer::default_context_path(model_path);
  }
  options.context_file += fmt::format(".{}", number);

  onnx::ModelProto compiled;
  if (!compiled.ParseFromString(Session::compile_bytes(std::move(partition), options))) {
    fail(ErrorKind::kInternal, "a compiled partition cannot be read back");
  }
  const onnx::NodeProto& node = compiled.graph().node(0);
  std::vector<Ort::OpAttr> attributes;
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    const char* name = attribute.name().c_str();
    if (const int64_t integer = attribute.i(); attribute.has_i()) {
      attributes.emplace_back(name, &integer, 1, ORT_OP_ATTR_INT);
    } else {
      attributes.emplace_back(name, attribute.s().data(), static_cast<int>(attribute.s().size()), ORT_OP_ATTR_STRING);
    }
  }
  const auto listed = [](const auto& names) { return std::vector<std::string>(names.begin(), names.end()); };
  return {node.op_type(), node.domain(), fused.GetName(), listed(node.input()), listed(node.output()), attributes};
}

}  // namespace glowplug::ort_plugin
