#include "onnx/loader.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <unordered_map>

#include "onnx/expansion.h"
#include "onnx/graph_checks.h"
#include "onnx/limits.h"
#include "onnx/parsed_model.h"
#include "onnx/schemas.h"
#include "onnx/tensor_proto.h"

namespace glowplug::importer {
namespace {

template <class Action>
auto within(const std::string& context, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    throw error.within(context);
  }
}

Type::Axis to_axis(const onnx::TensorShapeProto::Dimension& dim) {
  if (dim.has_dim_value() && dim.dim_value() >= 0) return dim.dim_value();
  if (!dim.dim_param().empty()) return dim.dim_param();
  return {};
}

Type to_type(const onnx::TypeProto& proto) {
  Type type;
  if (proto.has_optional_type()) {
    type = to_type(proto.optional_type().elem_type());
    type.is_optional = true;
    type.text = "optional(" + type.text + ")";
  } else if (proto.has_sequence_type()) {
    type = to_type(proto.sequence_type().elem_type());
    if (type.kind == Type::Kind::kSequence) fail(ErrorKind::kUnsupported, "nested sequences are not supported");
    if (type.kind != Type::Kind::kMaps) type.kind = Type::Kind::kSequence;
    type.text = "seq(" + type.text + ")";
  } else if (proto.has_map_type()) {
    type = to_type(proto.map_type().value_type());
    type.kind = Type::Kind::kMaps;
    type.text = fmt::format("map({},{})", name_of(dtype_from_onnx(proto.map_type().key_type())), type.text);
  } else if (proto.has_tensor_type()) {
    const auto& tensor = proto.tensor_type();
    type.kind = Type::Kind::kTensor;
    check_rank(tensor.shape().dim_size());
    if (tensor.elem_type() != 0) type.dtype = dtype_from_onnx(tensor.elem_type());
    if (tensor.has_shape()) std::ranges::transform(tensor.shape().dim(), back_inserter(type.shape.emplace()), to_axis);
    type.text = fmt::format("tensor({})", type.dtype ? name_of(*type.dtype) : "undefined");
  } else if (proto.value_case() != onnx::TypeProto::VALUE_NOT_SET) {
    fail(ErrorKind::kUnsupported, "sparse tensors and opaque types are not supported");
  }
  return type;
}

std::shared_ptr<const ir::Origin> origin_of(const onnx::NodeProto& proto) {
  return std::make_shared<ir::Origin>(ir::Origin{proto.op_type(), node_name(proto)});
}

// The names of one graph. The result of an Identity is another name for its input, whatever kind of value that is.
struct Scope {
  const Scope* outer = nullptr;
  std::unordered_map<std::string, ValueId> values;
  mutable std::unordered_map<std::string, std::string> aliases;  // find() shortens each chain that it follows

  void check_is_new(const std::string& name) const {
    if (values.contains(name) || aliases.contains(name)) fail(ErrorKind::kInvalidModel, "'{}' is defined twice", name);
  }

  ValueId find(const std::string& name) const {
    const std::string* target = &name;
    std::vector<std::string*> chain;
    while (aliases.contains(*target)) {
      if (chain.size() > aliases.size()) fail(ErrorKind::kInvalidModel, "'{}' depends on itself", name);
      target = chain.emplace_back(&aliases.at(*target));
    }
    for (std::string* link : chain) *link = *target;
    if (const auto found = values.find(*target); found != values.end()) return found->second;
    if (outer == nullptr) fail(ErrorKind::kInvalidModel, "'{}' is not defined", *target);
    return outer->find(*target);
  }
};

class Converter {
 public:
  Converter(const onnx::ModelProto& proto, WeightStore& store) : schemas_(proto), store_(store) {}

  Model convert(onnx::GraphProto& proto) && {
    model_.graph = to_graph(proto, nullptr);
    model_.files = store_.files();
    check_known_types(model_);
    return std::move(model_);
  }

 private:
  ValueId define(Scope& scope, const std::string& name) {
    scope.check_is_new(name);
    model_.values.push_back({.name = name});
    return scope.values[name] = static_cast<ValueId>(model_.values.size()) - 1;
  }

  template <class Proto>
  void add_initializer(Scope& scope, const std::string& name, const Proto& proto) {
    const auto input = scope.values.find(name);
    const bool is_default = input != scope.values.end() && !model_.values[input->second].stored;
    const ValueId id = is_default ? input->second : define(scope, name);
    // A subgraph's inputs are always given.
    if (is_default && scope.outer != nullptr) return;
    model_.values[id].stored = within("initializer '" + name + "'", [&] { return to_tensor(proto, store_); });
  }

  Graph to_graph(onnx::GraphProto& proto, const Scope* outer) {
    Graph graph{.index = model_.graph_count++, .first_value = static_cast<ValueId>(model_.values.size())};
    Scope scope{outer};
    for (const auto& input : proto.input()) {
      graph.inputs.push_back(within("input '" + input.name() + "'", [&] {
        return Port{input.name(), define(scope, input.name()), to_type(input.type())};
      }));
    }
    for (const auto& tensor : proto.initializer()) add_initializer(scope, tensor.name(), tensor);
    for (const auto& tensor : proto.sparse_initializer()) add_initializer(scope, tensor.values().name(), tensor);

    // Nodes may come in any order, so all names are defined before any is looked up.
    std::vector<Node> nodes;
    for (auto& node : *proto.mutable_node()) nodes.push_back(declare(node, scope));
    for (int i = 0; i < proto.node_size(); ++i) {
      within(nodes[i].origin->describe(), [&] { add_node(graph, std::move(nodes[i]), *proto.mutable_node(i), scope); });
    }
    for (const auto& output : proto.output()) {
      graph.outputs.push_back(within("output '" + output.name() + "'", [&] {
        return Port{output.name(), scope.find(output.name()), to_type(output.type())};
      }));
    }
    order_and_prune(graph);
    return graph;
  }

  Node declare(onnx::NodeProto& proto, Scope& scope) {
    const auto origin = origin_of(proto);
    return within(origin->describe(), [&] {
      Node node = schemas_.identify(proto);
      node.origin = origin;
      if (is_standard(proto, "Identity")) {
        scope.check_is_new(proto.output(0));
        scope.aliases[proto.output(0)] = proto.input(0);
      } else {
        for (const auto& name : proto.output()) node.outputs.push_back(name.empty() ? kAbsent : define(scope, name));
      }
      return node;
    });
  }

  void add_node(Graph& graph, Node node, onnx::NodeProto& proto, const Scope& scope) {
    for (const auto& name : proto.input()) node.inputs.push_back(name.empty() ? kAbsent : scope.find(name));
    for (auto& attribute : *proto.mutable_attribute()) {
      if (auto value = to_attribute(attribute, scope)) node.attributes[attribute.name()] = std::move(*value);
    }
    for (const Graph* body : node.subgraphs()) {
      node.captures.append_range(body->captures);
    }
    if (is_standard(proto, "Constant")) {
      model_.values[node.outputs[0]].stored = value_of_constant(node);
      node.outputs.clear();
    }
    if (node.op->expand) {
      Expansion expansion(node, model_, graph);
      node.op->expand(expansion);
    } else {
      graph.nodes.push_back(std::move(node));
    }
  }

  // Nothing for the kinds that no lowering reads.
  std::optional<Attribute> to_attribute(onnx::AttributeProto& proto, const Scope& scope) {
    switch (proto.type()) {
      case onnx::AttributeProto::INT: return proto.i();
      case onnx::AttributeProto::FLOAT: return double{proto.f()};
      case onnx::AttributeProto::STRING: return proto.s();
      case onnx::AttributeProto::TENSOR: return to_tensor(proto.t(), store_);
      case onnx::AttributeProto::SPARSE_TENSOR: return to_tensor(proto.sparse_tensor(), store_);
      case onnx::AttributeProto::GRAPH: return std::make_shared<const Graph>(to_graph(*proto.mutable_g(), &scope));
      case onnx::AttributeProto::INTS: return Extents(proto.ints().begin(), proto.ints().end());
      case onnx::AttributeProto::FLOATS: return std::vector<double>(proto.floats().begin(), proto.floats().end());
      case onnx::AttributeProto::STRINGS:
        return std::vector<std::string>(proto.strings().begin(), proto.strings().end());
      default: return std::nullopt;
    }
  }

  Schemas schemas_;
  WeightStore& store_;
  Model model_;
};

Metadata metadata_of(const onnx::ModelProto& proto) {
  Metadata metadata{proto.producer_name(), proto.graph().name(),       proto.domain(),
                    proto.doc_string(),    proto.graph().doc_string(), proto.model_version()};
  for (const auto& entry : proto.metadata_props()) metadata.custom[entry.key()] = entry.value();
  return metadata;
}

LoadedModel load(ParsedModel& parsed, const Edits& edits) {
  if (edits.int8) quantize(parsed, *edits.int8);
  onnx::GraphProto& graph = *parsed.proto->mutable_graph();
  if (!edits.outputs.empty()) graph.clear_output();
  for (const std::string& name : edits.outputs) graph.add_output()->set_name(name);
  Model model = Converter(*parsed.proto, parsed.store).convert(graph);
  ModelSource& source = parsed.source;
  for (const auto& [location, file] : parsed.store.external_files()) {
    source.external_data[location] = source.files.emplace_back(file)->view();
    source.paths.push_back(source.paths[0].parent_path() / location);
  }
  return {std::move(model), metadata_of(*parsed.proto), std::move(source)};
}

}  // namespace

LoadedModel load_file(const std::filesystem::path& path, const ContextPlaces& places, const Edits& edits) {
  LoadedModel model;
  ParsedModel::with_file(path, places, [&](ParsedModel& parsed) { model = load(parsed, edits); });
  return model;
}

LoadedModel load_bytes(std::string bytes, const ContextPlaces& places, const Edits& edits) {
  const auto file = std::make_shared<const FileBytes>(std::move(bytes));
  ParsedModel parsed = ParsedModel::open({.model = file->view(), .files = {file}}, places);
  return load(parsed, edits);
}

std::vector<NodeOutline> outline_file(const std::filesystem::path& path, const ContextPlaces& places) {
  std::vector<NodeOutline> nodes;
  ParsedModel::with_file(path, places, [&](const ParsedModel& parsed) {
    for (const onnx::NodeProto& node : parsed.proto->graph().node()) {
      nodes.push_back({*origin_of(node), names_read_by(node), {node.output().begin(), node.output().end()}});
    }
  });
  return nodes;
}

}  // namespace glowplug::importer
