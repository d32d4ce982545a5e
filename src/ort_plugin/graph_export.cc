#include "ort_plugin/graph_export.h"

#include <onnx/onnx_pb.h>

#include <limits>

#include "onnx/schemas.h"

namespace glowplug::ort_plugin {
namespace {

void export_tensor(Ort::ConstValue value, onnx::TensorProto& proto) {
  const auto info = value.GetTensorTypeAndShapeInfo();
  if (info.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) fail(ErrorKind::kUnsupported, "it holds strings");
  proto.set_data_type(info.GetElementType());
  for (const int64_t size : info.GetShape()) proto.add_dims(size);
  const auto* data = static_cast<const char*>(value.GetTensorRawData());
  proto.mutable_raw_data()->assign(data, data + value.GetTensorSizeInBytes());
}

template <class T>
T single(Ort::ConstOpAttr attribute) {
  T value{};
  Ort::ThrowOnError(attribute.GetValue(value).release());
  return value;
}

template <class T, class Field>
void export_list(Ort::ConstOpAttr attribute, Field& field) {
  std::vector<T> values;
  Ort::ThrowOnError(attribute.GetValueArray(values).release());
  field.Assign(values.begin(), values.end());
}

onnx::AttributeProto::AttributeType export_value(Ort::ConstOpAttr attribute, onnx::AttributeProto& proto) {
  switch (attribute.GetType()) {
    case ORT_OP_ATTR_INT: proto.set_i(single<int64_t>(attribute)); return onnx::AttributeProto::INT;
    case ORT_OP_ATTR_FLOAT: proto.set_f(single<float>(attribute)); return onnx::AttributeProto::FLOAT;
    case ORT_OP_ATTR_STRING: proto.set_s(single<std::string>(attribute)); return onnx::AttributeProto::STRING;
    case ORT_OP_ATTR_INTS: export_list<int64_t>(attribute, *proto.mutable_ints()); return onnx::AttributeProto::INTS;
    case ORT_OP_ATTR_FLOATS:
      export_list<float>(attribute, *proto.mutable_floats());
      return onnx::AttributeProto::FLOATS;
    case ORT_OP_ATTR_STRINGS:
      export_list<std::string>(attribute, *proto.mutable_strings());
      return onnx::AttributeProto::STRINGS;
    case ORT_OP_ATTR_TENSOR: {
      Ort::Value tensor;
      Ort::ThrowOnError(attribute.GetTensorAttributeAsOrtValue(tensor).release());
      export_tensor(tensor.GetConst(), *proto.mutable_t());
      return onnx::AttributeProto::TENSOR;
    }
    default: fail(ErrorKind::kUnsupported, "its attribute '{}' is a graph or a sparse tensor", attribute.GetName());
  }
}

// A null value is an optional one that is left out.
std::string name_or_empty(Ort::ConstValueInfo value) { return value == nullptr ? "" : value.GetName(); }

onnx::NodeProto export_node(Ort::ConstNode node) {
  onnx::NodeProto proto;
  proto.set_name(node.GetName());
  proto.set_op_type(node.GetOperatorType());
  proto.set_domain(node.GetDomain());
  for (const auto& input : node.GetInputs()) proto.add_input(name_or_empty(input));
  for (const auto& output : node.GetOutputs()) proto.add_output(name_or_empty(output));
  for (const auto& attribute : node.GetAttributes()) {
    onnx::AttributeProto& exported = *proto.add_attribute();
    exported.set_name(attribute.GetName());
    exported.set_type(export_value(attribute, exported));
  }
  return proto;
}

void export_port(Ort::ConstValueInfo value, bool with_shape, onnx::ValueInfoProto& proto) {
  proto.set_name(value.GetName());
  const auto info = value.TypeInfo().GetTensorTypeAndShapeInfo();
  auto& type = *proto.mutable_type()->mutable_tensor_type();
  type.set_elem_type(info.GetElementType());
  if (!with_shape || !info.HasShape()) return;
  auto& shape = *type.mutable_shape();
  const std::vector<const char*> names = info.GetSymbolicDimensions();
  for (const int64_t size : info.GetShape()) {
    const char* name = names[shape.dim_size()];
    size >= 0 ? shape.add_dim()->set_dim_value(size) : shape.add_dim()->set_dim_param(name);
  }
}

onnx::ModelProto empty_model(Ort::ConstGraph graph) {
  onnx::ModelProto model;
  model.set_ir_version(onnx::IR_VERSION);
  for (const auto& [domain, version] : graph.GetOperatorSets()) {
    auto& opset = *model.add_opset_import();
    opset.set_domain(domain);
    opset.set_version(version);
  }
  return model;
}

// Any value may come to lie on a partition's edge, where only tensors of numbers can pass.
void check_values(const std::vector<Ort::ConstValueInfo>& values) {
  for (const auto& value : values) {
    if (value == nullptr) continue;
    const auto type = value.TypeInfo();
    if (type == nullptr || type.GetONNXType() != ONNX_TYPE_TENSOR ||
        importer::dtype_from_onnx(type.GetTensorTypeAndShapeInfo().GetElementType()) == DType::kString) {
      fail(ErrorKind::kUnsupported, "'{}' is not a tensor of numbers", value.GetName());
    }
  }
}

}  // namespace

std::vector<std::optional<std::string>> refusals(Ort::ConstGraph graph, const std::vector<Ort::ConstNode>& nodes) {
  importer::Schemas schemas(empty_model(graph));
  std::vector<std::optional<std::string>> reasons(nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    try {
      onnx::NodeProto proto = export_node(nodes[i]);
      schemas.identify(proto);
      check_values(nodes[i].GetInputs());
      check_values(nodes[i].GetOutputs());
    } catch (const std::exception& error) {
      reasons[i] = error.what();
    }
  }
  return reasons;
}

std::string export_partition(Ort::ConstGraph graph, Ort::ConstNode fused, const std::set<std::string>& model_inputs) {
  onnx::ModelProto model = empty_model(graph);
  onnx::GraphProto& proto = *model.mutable_graph();
  std::set<std::string> defined;
  for (const auto& input : fused.GetInputs()) {
    if (defined.insert(input.GetName()).second)
      export_port(input, model_inputs.contains(input.GetName()), *proto.add_input());
  }
  for (const auto& output : fused.GetOutputs()) export_port(output, false, *proto.add_output());
  for (const auto& node : graph.GetNodes()) {
    *proto.add_node() = export_node(node);
    for (const auto& input : node.GetInputs()) {
      if (input == nullptr || !input.IsConstantInitializer() || !defined.insert(input.GetName()).second) continue;
      Ort::ConstValue weights;
      Ort::ThrowOnError(input.GetInitializer(weights).release());
      onnx::TensorProto& initializer = *proto.add_initializer();
      initializer.set_name(input.GetName());
      export_tensor(weights, initializer);
    }
  }
  if (model.ByteSizeLong() > std::numeric_limits<int>::max()) {
    fail(ErrorKind::kUnsupported,
         "the plugin takes at most 2 GiB of weights in a partition; use glowplug.InferenceSession");
  }
  return model.SerializeAsString();
}

}  // namespace glowplug::ort_plugin
