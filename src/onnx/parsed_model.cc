#include "onnx/parsed_model.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <climits>
#include <fstream>

#include "onnx/limits.h"
#include "onnx/schemas.h"
#include "onnx/tensor_proto.h"
#include "onnx/wire.h"

namespace glowplug::importer {
namespace {

// Ultralytics puts a length and that many bytes of JSON in front.
bool is_tensorrt_engine(std::string_view bytes) {
  constexpr std::string_view kMagic = "ftrt";
  uint32_t length = 0;
  if (bytes.size() <= sizeof length || bytes[sizeof length] != '{') return bytes.starts_with(kMagic);
  bytes.copy(reinterpret_cast<char*>(&length), sizeof length);
  return bytes.starts_with(kMagic) || bytes.substr(std::min(sizeof length + length, bytes.size())).starts_with(kMagic);
}

// A serialised model opens with the tag of ir_version and small lengths, which are control characters.
bool is_text(std::string_view bytes) {
  return std::ranges::none_of(bytes.substr(0, 64), [](unsigned char c) { return c < ' ' && std::isspace(c) == 0; });
}

void embed_weights(onnx::TensorProto& proto, WeightStore& store) {
  if (proto.external_data_size() == 0) return;
  const Tensor tensor = to_tensor(proto, store);
  proto.set_raw_data(std::string_view(static_cast<const char*>(tensor.data()), tensor.bytes()));
  proto.clear_external_data();
  proto.clear_data_location();
}

void embed_weights(onnx::SparseTensorProto& proto, WeightStore& store) {
  embed_weights(*proto.mutable_values(), store);
  embed_weights(*proto.mutable_indices(), store);
}

void embed_weights(onnx::GraphProto& graph, WeightStore& store) {
  for (auto& tensor : *graph.mutable_initializer()) embed_weights(tensor, store);
  for (auto& tensor : *graph.mutable_sparse_initializer()) embed_weights(tensor, store);
  for (auto& node : *graph.mutable_node()) {
    for (auto& attribute : *node.mutable_attribute()) {
      if (attribute.has_t()) embed_weights(*attribute.mutable_t(), store);
      if (attribute.has_sparse_tensor()) embed_weights(*attribute.mutable_sparse_tensor(), store);
      if (attribute.has_g()) embed_weights(*attribute.mutable_g(), store);
    }
  }
}

}  // namespace

std::vector<std::string_view> parse_model(std::string_view bytes, onnx::ModelProto& proto) {
  if (bytes.empty()) fail(ErrorKind::kInvalidModel, "the model is empty");
  if (is_tensorrt_engine(bytes)) {
    fail(ErrorKind::kUnsupported,
         "this is a TensorRT engine, which only TensorRT runs: give the ONNX model that it was built from");
  }
  Skeleton skeleton;
  if (is_text(bytes)) {
    check_text_nesting(bytes);
    parse_text(bytes, proto);
  } else {
    skeleton = skip_weights(bytes);
    if (!proto.ParseFromString(skeleton.message))
      fail(ErrorKind::kInvalidModel, "damaged, nested too deeply, or not an ONNX model");
  }
  if (!proto.has_graph() || proto.opset_import().empty()) {
    fail(ErrorKind::kInvalidModel, "truncated, or not an ONNX model: it has no {}",
         proto.has_graph() ? "opset_import" : "graph");
  }
  return std::move(skeleton.weights);
}

ParsedModel ParsedModel::open(ModelSource source, const ContextPlaces& places, const onnx::ModelProto* compiled) {
  const auto arena = std::make_shared<google::protobuf::Arena>();
  auto& proto = *google::protobuf::Arena::Create<onnx::ModelProto>(arena.get());
  std::vector<std::string_view> weights = parse_model(source.model, proto);
  const auto path = source.paths.empty() ? std::nullopt : std::optional(source.paths[0]);
  const auto context_path = path || places.file.empty() ? path : places.file;
  if (compiled != nullptr) {
    adopt_interface(*compiled, proto);
  } else if (auto original = open_context_model(proto, context_path, places.original_folder)) {
    return open(std::move(*original), {}, &proto);
  }
  check_model_size(proto);
  inline_functions(proto);
  WeightStore store(source.files.back(), std::move(weights), path, source.external_data);
  return {{arena, &proto}, std::move(store), std::move(source)};
}

void ParsedModel::with_file(const std::filesystem::path& path, const ContextPlaces& places,
                            const std::function<void(ParsedModel&)>& action) {
  const auto file = std::make_shared<const FileBytes>(path);
  try {
    ParsedModel model = open({.model = file->view(), .files = {file}, .paths = {path}}, places);
    action(model);
  } catch (const Error& error) {
    throw error.within(path.string());
  }
}

void ParsedModel::save(const std::filesystem::path& path) {
  embed_weights(*proto->mutable_graph(), store);
  if (proto->ByteSizeLong() > INT_MAX) fail(ErrorKind::kUnsupported, "'{}' would be over 2 GB", path.string());
  std::ofstream file(path, std::ios::binary);
  if (!proto->SerializeToOstream(&file) || !file.flush()) {
    fail(ErrorKind::kInvalidArgument, "cannot write '{}': {}", path.string(), std::generic_category().message(errno));
  }
}

std::vector<std::string> names_read_by(const onnx::NodeProto& node) {
  std::vector<std::string> names(node.input().begin(), node.input().end());
  for (const auto& attribute : node.attribute()) {
    for (const auto& inner : attribute.g().node()) std::ranges::move(names_read_by(inner), std::back_inserter(names));
    for (const auto& output : attribute.g().output()) names.push_back(output.name());
  }
  return names;
}

bool is_standard(const onnx::NodeProto& node, std::string_view op_type) {
  return node.op_type() == op_type && (node.domain().empty() || node.domain() == "ai.onnx");
}

const std::string& node_name(const onnx::NodeProto& node) {
  return node.name().empty() && !node.output().empty() ? node.output(0) : node.name();
}

}  // namespace glowplug::importer
