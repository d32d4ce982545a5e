#include "onnx/context_model.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <climits>
#include <fstream>
#include <random>
#include <set>

#include "core/hash.h"
#include "onnx/model.h"
#include "onnx/parsed_model.h"
#include "onnx/weight_store.h"

namespace glowplug::importer {
namespace {

constexpr const char* kContextDomain = "com.microsoft";
constexpr const char* kModelSection = "model";
constexpr const char* kDataSections = "data/";
constexpr const char* kIdentitySection = "identity";

onnx::AttributeProto& attribute_named(onnx::NodeProto& node, std::string_view name) {
  auto& attributes = *node.mutable_attribute();
  const auto found = std::ranges::find_if(attributes, [&](const auto& each) { return each.name() == name; });
  if (found != attributes.end()) return *found;
  node.add_attribute()->set_name(name);
  return *attributes.rbegin();
}

void set_text(onnx::NodeProto& node, std::string_view name, std::string text) {
  onnx::AttributeProto& attribute = attribute_named(node, name);
  attribute.set_type(onnx::AttributeProto::STRING);
  attribute.set_s(std::move(text));
}

// The original's inputs and outputs around a node that has no attributes yet.
onnx::ModelProto wrapper_for(std::string_view original_bytes) {
  onnx::ModelProto original;
  parse_model(original_bytes, original);
  onnx::ModelProto wrapper;
  wrapper.set_ir_version(original.ir_version());
  wrapper.set_producer_name("glowplug");
  *wrapper.mutable_metadata_props() = original.metadata_props();
  std::ranges::copy_if(original.opset_import(), RepeatedFieldBackInserter(wrapper.mutable_opset_import()),
                       [](const auto& opset) { return opset.domain() != kContextDomain; });
  onnx::OperatorSetIdProto& opset = *wrapper.add_opset_import();
  opset.set_domain(kContextDomain);
  opset.set_version(1);

  onnx::GraphProto& graph = *wrapper.mutable_graph();
  graph.set_name(original.graph().name());
  onnx::NodeProto& node = *graph.add_node();
  node.set_op_type(kContextOperator);
  node.set_domain(kContextDomain);
  std::set<std::string> stored;
  for (const auto& tensor : original.graph().initializer()) stored.insert(tensor.name());
  for (const auto& input : original.graph().input()) {
    if (!stored.contains(input.name())) node.add_input((*graph.add_input() = input).name());
  }
  for (const auto& output : original.graph().output()) node.add_output((*graph.add_output() = output).name());
  return wrapper;
}

std::string identity_of(const Sections& sections) {
  uint64_t hash = 0;
  for (const auto& [name, contents] : sections) hash = hash_bytes(contents.data(), contents.size(), hash);
  return fmt::format("{:016x}", hash);
}

std::filesystem::path side_file_of(std::filesystem::path model) { return model += ".bin"; }

void replace_file(const std::filesystem::path& path, const std::vector<ArchivePiece>& pieces) {
  const std::string draft = fmt::format("{}.{:08x}.unfinished", path.string(), std::random_device()());
  std::ofstream file(draft, std::ios::binary);
  for (const auto& [heading, contents] : pieces) file << heading << contents;
  file.close();
  if (file && std::rename(draft.c_str(), path.c_str()) == 0) return;
  const std::string cause = std::generic_category().message(errno);
  std::remove(draft.c_str());
  fail(ErrorKind::kInvalidArgument, "cannot write '{}': {}", path.string(), cause);
}

void check_room(size_t size, size_t room) {
  if (size > room) fail(ErrorKind::kInvalidArgument, "an ONNX file cannot embed {} bytes: use a side file", size);
}

std::string concatenated(const std::vector<ArchivePiece>& pieces, size_t room) {
  std::string archive;
  size_t size = 0;
  for (const auto& [heading, contents] : pieces) size += heading.size() + contents.size();
  check_room(size, room);
  archive.reserve(size);
  for (const auto& [heading, contents] : pieces) archive.append(heading).append(contents);
  return archive;
}

}  // namespace

std::optional<ModelSource> open_context_model(onnx::ModelProto& proto, const std::optional<std::filesystem::path>& path,
                                              const std::filesystem::path& original_folder) {
  if (proto.graph().node_size() != 1 || proto.graph().node(0).op_type() != kContextOperator) return {};
  onnx::NodeProto& node = *proto.mutable_graph()->mutable_node(0);
  if (attribute_named(node, "source").s() != kContextSource) return {};

  std::string& payload = *attribute_named(node, "ep_cache_context").mutable_s();
  const auto archive = attribute_named(node, "embed_mode").i() != 0
                           ? std::make_shared<const FileBytes>(std::move(payload))
                           : std::make_shared<const FileBytes>(resolve_external(path, payload));
  ModelSource source{.files = {archive}, .compiled = read_archive(archive->view())};
  Sections& sections = *source.compiled;
  if (sections[kIdentitySection] != attribute_named(node, "partition_name").s()) {
    fail(ErrorKind::kInvalidModel, "its side file belongs to another compiled model");
  }
  if (sections.contains(kModelSection)) {
    source.model = sections[kModelSection];
    source.external_data = sections_under(sections, kDataSections);
    return source;
  }
  const std::string& name = attribute_named(node, "onnx_model_filename").s();
  const auto neighbour = original_folder.empty() ? path : original_folder / ".";
  source.model =
      source.files.emplace_back(std::make_shared<const FileBytes>(resolve_external(neighbour, name)))->view();
  source.paths = {neighbour->parent_path() / name};  // its data lies beside the name, which may be a link
  return source;
}

void adopt_interface(const onnx::ModelProto& compiled, onnx::ModelProto& original) {
  onnx::GraphProto& graph = *original.mutable_graph();
  auto inputs = compiled.graph().input();
  for (const onnx::ValueInfoProto& input : graph.input()) {
    const auto same = std::ranges::find_if(inputs, [&](const auto& each) { return each.name() == input.name(); });
    (same != inputs.end() ? *same : *inputs.Add()) = input;
  }
  *graph.mutable_input() = std::move(inputs);
  *graph.mutable_output() = compiled.graph().output();
  *original.mutable_metadata_props() = compiled.metadata_props();
}

std::filesystem::path default_context_path(const std::filesystem::path& original) {
  return original.parent_path() / (original.stem().string() + "_ctx.onnx");
}

void check_context_settings(const ModelSource& source, const ContextSettings& settings) {
  std::error_code missing;
  if (const auto folder = absolute(settings.path).parent_path(); !is_directory(folder, missing)) {
    fail(ErrorKind::kInvalidArgument, "cannot write the compiled model: there is no folder '{}'", folder.string());
  }
  if (settings.strips_weights && source.paths.empty()) {
    fail(ErrorKind::kInvalidArgument, "a compiled model with no weights needs an original that is a file of its own");
  }
  size_t size = source.model.size();
  for (const auto& [location, contents] : source.external_data) size += contents.size();
  if (settings.embeds && !settings.strips_weights) check_room(size, INT_MAX);
  for (const std::filesystem::path& used : source.paths) {
    if (equivalent(used, settings.path, missing) ||
        (!settings.embeds && equivalent(used, side_file_of(settings.path), missing))) {
      fail(ErrorKind::kInvalidArgument, "the compiled model would overwrite '{}'", used.string());
    }
  }
}

void ContextModel::save() const { replace_file(path, {{"", bytes}}); }

ContextModel make_context_model(const ModelSource& source, Sections built, const ContextSettings& settings) {
  onnx::ModelProto wrapper = wrapper_for(source.model);
  onnx::NodeProto& node = *wrapper.mutable_graph()->mutable_node(0);
  if (settings.strips_weights) {
    set_text(node, "onnx_model_filename", source.paths[0].filename());
  } else {
    built[kModelSection] = source.model;
    for (const auto& [location, contents] : source.external_data) built[kDataSections + location] = contents;
  }
  const std::string identity = identity_of(built);
  built[kIdentitySection] = identity;
  set_text(node, "source", kContextSource);
  set_text(node, "partition_name", identity);
  set_text(node, "hardware_architecture", settings.architectures);
  onnx::AttributeProto& mode = attribute_named(node, "embed_mode");
  mode.set_type(onnx::AttributeProto::INT);
  mode.set_i(settings.embeds ? 1 : 0);

  constexpr size_t kRoomForTags = 64;
  const std::vector<ArchivePiece> pieces = lay_out_archive(built);
  const std::filesystem::path side_file = side_file_of(settings.path);
  if (!settings.embeds) replace_file(side_file, pieces);
  const size_t room = INT_MAX - wrapper.ByteSizeLong() - kRoomForTags;
  set_text(node, "ep_cache_context", settings.embeds ? concatenated(pieces, room) : side_file.filename().string());
  return {settings.path, wrapper.SerializeAsString()};
}

}  // namespace glowplug::importer
