#include "onnx/schemas.h"

#include <onnx/defs/parser.h>
#include <onnx/defs/schema.h>
#include <onnx/inliner/inliner.h>

#include <algorithm>

#include "onnx/context_model.h"
#include "onnx/registry.h"

namespace glowplug::importer {
namespace {

std::string canonical_domain(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

Signature::Parameter describe(const onnx::OpSchema::FormalParameter& formal) {
  Signature::Parameter parameter{.name = formal.GetName()};
  if (formal.GetIsHomogeneous()) parameter.variable = formal.GetTypeStr();
  for (const onnx::DataType type : formal.GetTypes()) {
    for (int number = 1; number <= static_cast<int>(DType::kInt2); ++number) {
      const bool is_complex = number == onnx::TensorProto::COMPLEX64 || number == onnx::TensorProto::COMPLEX128;
      if (!is_complex && type->starts_with("tensor(") &&
          std::string_view(*type).substr(7, type->size() - 8) == name_of(static_cast<DType>(number))) {
        parameter.dtypes.set(number);
      }
    }
  }
  return parameter;
}

std::shared_ptr<const Signature> signature_of(const onnx::OpSchema& schema) {
  auto signature = std::make_shared<Signature>();
  std::ranges::transform(schema.inputs(), std::back_inserter(signature->inputs), describe);
  std::ranges::transform(schema.outputs(), std::back_inserter(signature->outputs), describe);
  return signature;
}

void verify(const onnx::OpSchema& schema, const onnx::NodeProto& proto) {
  // Verify refuses every deprecated operator, but exporters still write them.
  if (schema.Deprecated()) return;
  try {
    schema.Verify(proto);
  } catch (const std::runtime_error& error) {
    fail(ErrorKind::kInvalidModel, "{}", error.what());
  }
}

void add_defaults(const onnx::OpSchema& schema, onnx::NodeProto& proto) {
  for (const auto& [name, attribute] : schema.attributes()) {
    const auto is_it = [&attribute = attribute](const auto& given) { return given.name() == attribute.name; };
    if (attribute.default_value.has_type() && std::ranges::none_of(proto.attribute(), is_it)) {
      *proto.add_attribute() = attribute.default_value;
    }
  }
}

}  // namespace

void parse_text(std::string_view text, onnx::ModelProto& model) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::string source(text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0));
  std::string problem;
  try {
    const auto status = onnx::OnnxParser(source.c_str()).Parse(model);
    if (status.IsOK()) return;
    problem = status.ErrorMessage();
  } catch (const std::exception& error) {  // a number that does not fit
    problem = error.what();
  }
  fail(ErrorKind::kInvalidModel, "it is text, but not in ONNX's text syntax: {}", problem);
}

void inline_functions(onnx::ModelProto& model) {
  if (model.functions().empty()) return;
  try {
    onnx::inliner::InlineLocalFunctions(model, /*convert_version=*/true);
  } catch (const std::exception& error) {
    fail(ErrorKind::kInvalidModel, "cannot inline its functions: {}", error.what());
  }
}

Schemas::Schemas(const onnx::ModelProto& model) {
  const auto& known = onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map();
  for (const auto& opset : model.opset_import()) {
    const std::string domain = canonical_domain(opset.domain());
    if (domain.empty() && opset.version() > known.at(domain).second) {
      fail(ErrorKind::kUnsupported, "opset {} is not supported; the newest is {}", opset.version(),
           known.at(domain).second);
    }
    opsets_[domain] = static_cast<int>(opset.version());
  }
}

Node Schemas::identify(onnx::NodeProto& proto) {
  const std::string domain = canonical_domain(proto.domain());
  const std::string name = domain.empty() ? proto.op_type() : domain + "." + proto.op_type();
  if (name == "com.microsoft.EPContext") {
    const auto is_ours = [](const auto& each) { return each.name() == "source" && each.s() == kContextSource; };
    if (std::ranges::any_of(proto.attribute(), is_ours)) {
      fail(ErrorKind::kUnsupported,
           "it is a compiled part of a larger model: load that in ONNX Runtime, with the plugin");
    }
    fail(ErrorKind::kUnsupported,
         "it holds another runtime's compiled engine: give the ONNX model that it was built from");
  }
  const auto opset = opsets_.find(domain);
  if (opset == opsets_.end()) fail(ErrorKind::kInvalidModel, "the model imports no opset for the operator {}", name);

  Node node{.op = registry().find(name), .opset = opset->second};
  const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(proto.op_type(), node.opset, domain);
  // ONNX Runtime and TensorRT keep a few operators of their own in ONNX's domain.
  const bool is_guest =
      name == "SimplifiedLayerNormalization" || name == "EfficientNMS_TRT" || name == "LayerNormalization";
  if (schema == nullptr && domain.empty() && !is_guest) {
    fail(ErrorKind::kInvalidModel, "opset {} has no operator {}", node.opset, name);
  }
  if (node.op == nullptr) fail(ErrorKind::kUnsupported, "the operator {} is not supported", name);
  if (schema == nullptr) return node;

  verify(*schema, proto);
  add_defaults(*schema, proto);
  auto& signature = signatures_[schema];
  if (!signature) signature = signature_of(*schema);
  node.signature = signature;
  return node;
}

}  // namespace glowplug::importer
