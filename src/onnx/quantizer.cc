#include "onnx/quantizer.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "core/hash.h"
#include "core/log.h"
#include "onnx/model.h"
#include "onnx/parsed_model.h"
#include "onnx/tensor_proto.h"

namespace glowplug::importer {
namespace {

using NameSet = std::set<std::string>;
// Before this version, every initializer had to be listed as an input, and none could be overridden.
constexpr int kOverridingIrVersion = 4;

int64_t integer_attribute(const onnx::NodeProto& node, std::string_view name, int64_t fallback) {
  const auto found = std::ranges::find(node.attribute(), name, &onnx::AttributeProto::name);
  return found == node.attribute().end() ? fallback : found->i();
}

bool is_quantized(const onnx::GraphProto& graph) {
  return std::ranges::any_of(graph.node(), [](const onnx::NodeProto& node) {
    const std::string& type = node.op_type();
    return type.contains("uantize") || type.starts_with("QLinear") || type.contains("Integer") ||
           std::ranges::any_of(node.attribute(), [](const auto& each) { return is_quantized(each.g()); });
  });
}

// A product or dense convolution of an activation with fp32 weights.
struct WeightedNode {
  int position;
  std::string activation;
  Tensor weights;
  int channel_axis;
};

std::map<std::string, const onnx::TensorProto*> fixed_tensors(const onnx::ModelProto& model) {
  std::map<std::string, const onnx::TensorProto*> tensors;
  for (const auto& tensor : model.graph().initializer()) tensors[tensor.name()] = &tensor;
  if (model.ir_version() >= kOverridingIrVersion) {
    for (const auto& input : model.graph().input()) tensors.erase(input.name());
  }
  for (const auto& node : model.graph().node()) {
    if (is_standard(node, "Constant") && node.output_size() == 1 && node.attribute_size() == 1 &&
        node.attribute(0).has_t()) {
      tensors[node.output(0)] = &node.attribute(0).t();
    }
  }
  return tensors;
}

std::vector<WeightedNode> weighted_nodes(ParsedModel& model) {
  const auto fixed = fixed_tensors(*model.proto);
  std::vector<WeightedNode> found;
  for (int position = 0; position < model.proto->graph().node_size(); ++position) {
    const onnx::NodeProto& node = model.proto->graph().node(position);
    if (node.input_size() < 2 || fixed.contains(node.input(0)) || !fixed.contains(node.input(1))) continue;
    const onnx::TensorProto& weights = *fixed.at(node.input(1));
    const bool convolves = is_standard(node, "Conv") && integer_attribute(node, "group", 1) == 1;
    const bool multiplies = is_standard(node, "MatMul") || is_standard(node, "Gemm");
    if (weights.data_type() != onnx::TensorProto::FLOAT) continue;
    if (!(convolves && weights.dims_size() > 2) && !(multiplies && weights.dims_size() == 2)) continue;
    const int axis = convolves || integer_attribute(node, "transB", 0) != 0 ? 0 : 1;
    found.push_back({position, node.input(0), to_tensor(weights, model.store), axis});
  }
  return found;
}

uint64_t fingerprint_of(const std::vector<WeightedNode>& nodes) {
  uint64_t hash = 0;
  for (const WeightedNode& node : nodes) hash = hash_bytes(node.weights.data(), node.weights.bytes(), hash);
  return hash;
}

void add_value_names(const onnx::GraphProto& graph, NameSet& names) {
  for (const auto& input : graph.input()) names.insert(input.name());
  for (const auto& tensor : graph.initializer()) names.insert(tensor.name());
  for (const auto& node : graph.node()) {
    names.insert(node.output().begin(), node.output().end());
    for (const auto& attribute : node.attribute()) add_value_names(attribute.g(), names);
  }
}

// Other programs' tables have only names to go by. TensorRT leaves a few out, and adds some of its own.
void check_table(const CalibrationTable& table, const std::vector<WeightedNode>& all, const NameSet& needed,
                 const NameSet& known) {
  const auto refuse = [&](const std::string& evidence) {
    fail(ErrorKind::kInvalidArgument,
         "{} is the calibration table of another model: {}. Make one for this model with `glowplug calibrate`",
         table.source, evidence);
  };
  std::vector<std::string> missing;
  std::ranges::copy_if(needed, back_inserter(missing), [&](const auto& name) { return !table.ranges.contains(name); });
  const auto lack = [&] {
    return fmt::format("it has no range for {} of {} values, such as '{}'", missing.size(), needed.size(), missing[0]);
  };
  if (missing.size() * 10 > needed.size()) refuse(lack());
  if (table.fingerprint && table.fingerprint != fingerprint_of(all)) refuse("it was made with other weights");

  std::vector<std::string> foreign;
  size_t shared = 0;
  for (const auto& [name, range] : table.ranges) {
    const bool is_invented = name.starts_with("(Unnamed") || name.starts_with("ONNXTRT_") || name.ends_with("_output");
    if (known.contains(name)) ++shared;
    if (!known.contains(name) && !is_invented) foreign.push_back(name);
  }
  if (foreign.size() > shared) refuse(fmt::format("most of its names, such as '{}', are not here", foreign[0]));
  if (!missing.empty()) log(LogLevel::kWarning, fmt::format("{}: {}; those stay out of int8", table.source, lack()));
}

// The scale of each channel, and the bytes.
std::pair<Tensor, Tensor> quantize_weights(const Tensor& stored, int axis) {
  const Tensor aligned(DType::kFloat32, stored.extents());
  std::copy_n(static_cast<const char*>(stored.data()), stored.bytes(), static_cast<char*>(aligned.data()));
  const std::span<const float> weights = aligned.as<float>();
  const Tensor scales(DType::kFloat32, {stored.extents()[axis]});
  const Tensor bytes(DType::kInt8, stored.extents());
  const std::span<float> by_channel = scales.as<float>();
  const int64_t run = element_count(Extents(stored.extents().begin() + axis + 1, stored.extents().end()));
  const auto for_each_weight = [&](const auto& visit) {
    for (size_t index = 0; index < weights.size();) {
      for (float& scale : by_channel) {
        for (int64_t i = 0; i < run; ++i) visit(index++, scale);
      }
    }
  };
  std::ranges::fill(by_channel, 0);
  for_each_weight([&](size_t index, float& largest) {
    require(std::isfinite(weights[index]), "a weight is {}", weights[index]);
    largest = std::max(largest, std::abs(weights[index]));
  });
  for (float& scale : by_channel) {
    scale = std::isnormal(scale / CalibrationTable::kLevels) ? scale / CalibrationTable::kLevels : 1;
  }
  for_each_weight([&, out = bytes.as<int8_t>()](size_t index, float scale) {
    out[index] = static_cast<int8_t>(std::rint(weights[index] / scale));
  });
  return {scales, bytes};
}

// Rebuilds the list of nodes, with each new one just ahead of its first reader.
class QdqWriter {
 public:
  QdqWriter(onnx::ModelProto& model, NameSet taken)
      : model_(model), graph_(*model.mutable_graph()), taken_(std::move(taken)) {
    constexpr int kPerChannelOpset = 13;
    const auto imports = [&](const auto& test) { return std::ranges::any_of(model.opset_import(), test); };
    if (imports([](const auto& set) {
          return (set.domain().empty() || set.domain() == "ai.onnx") && set.version() >= kPerChannelOpset;
        })) {
      return;
    }
    domain_ = "com.microsoft";  // its two operators work beside any opset
    if (imports([&](const auto& set) { return set.domain() == domain_; })) return;
    auto& added = *model.add_opset_import();
    added.set_domain(domain_);
    added.set_version(1);
  }

  void write(const std::vector<WeightedNode>& chosen, const CalibrationTable& table,
             const std::function<bool(const onnx::NodeProto&)>& may_change) {
    NameSet convolved;
    for (const WeightedNode& each : chosen) {
      if (each.weights.rank() > 2) convolved.insert(each.activation);
    }
    const auto old_nodes = std::exchange(*graph_.mutable_node(), {});
    auto next = chosen.begin();
    for (int position = 0; position < old_nodes.size(); ++position) {
      onnx::NodeProto node = old_nodes[position];
      if (next != chosen.end() && next->position == position) {
        node.set_input(0, activation(node.input(0), table));
        node.set_input(1, weights(node, *next++));
      } else if (is_standard(node, "Add") && may_change(node)) {
        // A shortcut around convolutions reads their bytes too, so nothing wider has to be stored.
        for (std::string& input : *node.mutable_input()) {
          if (convolved.contains(input)) input = activation(input, table);
        }
      }
      *graph_.add_node() = std::move(node);
    }
    drop_replaced_weights();
  }

 private:
  std::string fresh(std::string name) {
    while (!taken_.insert(name).second) name += '_';
    return name;
  }

  std::string store(const std::string& name, const Tensor& tensor) {
    auto& proto = *graph_.add_initializer();
    from_tensor(fresh(name), tensor, proto);
    return proto.name();
  }

  std::vector<std::string> store_parameters(const std::string& name, const Tensor& scales) {
    const Tensor zeros(DType::kInt8, scales.extents());
    std::ranges::fill(zeros.as<int8_t>(), 0);
    return {store(name + "_scale", scales), store(name + "_zero", zeros)};
  }

  onnx::NodeProto& add(const char* op_type, const std::string& input, const std::vector<std::string>& parameters,
                       const std::string& output) {
    auto& node = *graph_.add_node();
    node.set_op_type(op_type);
    node.set_domain(domain_);
    node.add_input(input);
    for (const std::string& parameter : parameters) node.add_input(parameter);
    node.add_output(fresh(output));
    return node;
  }

  std::string activation(const std::string& name, const CalibrationTable& table) {
    std::string& result = activations_[name];
    if (!result.empty()) return result;
    const Tensor scale(DType::kFloat32, {});
    scale.set_float(0, table.ranges.at(name) / CalibrationTable::kLevels);
    const auto parameters = store_parameters(name, scale);
    const std::string bytes = add("QuantizeLinear", name, parameters, name + "_int8").output(0);
    return result = add("DequantizeLinear", bytes, parameters, name + "_rounded").output(0);
  }

  std::string weights(const onnx::NodeProto& reader, const WeightedNode& use) {
    const std::string& name = reader.input(1);
    std::string& result = weights_[{name, use.channel_axis}];
    if (!result.empty()) return result;
    try {
      const auto [scales, bytes] = quantize_weights(use.weights, use.channel_axis);
      const std::string stored = store(name + "_int8", bytes);
      auto& node = add("DequantizeLinear", stored, store_parameters(name, scales), name + "_rounded");
      auto& axis = *node.add_attribute();
      axis.set_name("axis");
      axis.set_type(onnx::AttributeProto::INT);
      axis.set_i(use.channel_axis);
      return result = node.output(0);
    } catch (const Error& error) {
      throw error.within(fmt::format("'{}' cannot run in int8, so list it in fp32_nodes", node_name(reader)));
    }
  }

  void drop_replaced_weights() {
    NameSet unread;
    for (const auto& [key, result] : weights_) unread.insert(key.first);
    for (const auto& output : graph_.output()) unread.erase(output.name());
    for (const auto& node : graph_.node()) {
      for (const std::string& name : names_read_by(node)) unread.erase(name);
    }
    const auto erase = [](auto& list, const auto& test) {
      list.erase(std::remove_if(list.begin(), list.end(), test), list.end());
    };
    if (model_.ir_version() < kOverridingIrVersion) {
      const auto fixed = fixed_tensors(model_);
      erase(*graph_.mutable_input(), [&](const auto& input) { return fixed.contains(input.name()); });
      model_.set_ir_version(kOverridingIrVersion);
    }
    erase(*graph_.mutable_initializer(), [&](const auto& tensor) { return unread.contains(tensor.name()); });
    erase(*graph_.mutable_value_info(), [&](const auto& value) { return unread.contains(value.name()); });
    erase(*graph_.mutable_node(),
          [&](const auto& node) { return node.output_size() == 1 && unread.contains(node.output(0)); });
  }

  onnx::ModelProto& model_;
  onnx::GraphProto& graph_;
  NameSet taken_;
  std::string domain_;
  std::map<std::string, std::string> activations_;
  std::map<std::pair<std::string, int>, std::string> weights_;
};

std::vector<WeightedNode> nodes_to_quantize(ParsedModel& model) {
  require(!is_quantized(model.proto->graph()), "the model is already quantised, so it takes no calibration table");
  std::vector<WeightedNode> nodes = weighted_nodes(model);
  require(!nodes.empty(), "nothing can run in int8: the main graph has no Conv, Gemm or MatMul with fp32 weights");
  return nodes;
}

}  // namespace

void quantize(ParsedModel& model, const Quantization& how) {
  const onnx::GraphProto& graph = model.proto->graph();
  if (!how.table) {
    return require(is_quantized(graph),
                   "int8 needs scales, and this model has none. Run `glowplug calibrate MODEL --data DIR`, and give "
                   "its table as the option calibration_table or trt_int8_calibration_table_name");
  }
  const auto may_change = [&](const onnx::NodeProto& node) {
    return std::ranges::none_of(how.fp32_nodes,
                                [&](const auto& name) { return name == node_name(node) || name == node.op_type(); });
  };
  const std::vector<WeightedNode> all = nodes_to_quantize(model);
  NameSet needed;
  std::vector<WeightedNode> chosen;
  for (const WeightedNode& each : all) {
    if (!may_change(graph.node(each.position))) continue;
    needed.insert(each.activation);
    // A range of zero or infinity says nothing about the values to come.
    const auto range = how.table->ranges.find(each.activation);
    if (range != how.table->ranges.end() && std::isnormal(range->second / CalibrationTable::kLevels)) {
      chosen.push_back(each);
    }
  }
  NameSet known;
  add_value_names(graph, known);
  check_table(*how.table, all, needed, known);
  QdqWriter(*model.proto, std::move(known)).write(chosen, *how.table, may_change);
}

CalibrationTable blank_table(ParsedModel& model) {
  const std::vector<WeightedNode> nodes = nodes_to_quantize(model);
  CalibrationTable table{.fingerprint = fingerprint_of(nodes)};
  for (const WeightedNode& node : nodes) table.ranges[node.activation] = 0;
  return table;
}

}  // namespace glowplug::importer
