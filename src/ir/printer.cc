#include "ir/printer.h"

#include <fmt/ranges.h>

#include <array>

namespace glowplug::ir {
namespace {

constexpr int64_t kMostElementsShown = 8;

std::string text(const std::vector<int>& axes) { return fmt::format("[{}]", fmt::join(axes, ",")); }

const char* text(Combine combine) {
  return std::array{"replace", "sum", "product", "min", "max"}[static_cast<size_t>(combine)];
}

const char* text(Reduction reduction) {
  return std::array{"sum", "mean", "product", "min", "max", "argmin", "argmax"}[static_cast<size_t>(reduction)];
}

std::string text(const std::vector<Coordinate>& coordinates) {
  std::vector<std::string> parts;
  parts.reserve(coordinates.size());
  for (const auto& [source, which] : coordinates) {
    parts.push_back(fmt::format("{}{}", source == Coordinate::Source::kAxis ? "axis" : "indices", which));
  }
  return fmt::format("at=[{}]", fmt::join(parts, ","));
}

std::string text(const Sliding& sliding) {
  return fmt::format("strides={} dilations={} pads={}", glowplug::to_string(sliding.strides),
                     glowplug::to_string(sliding.dilations), to_string(sliding.pads));
}

// The structured bindings stop compiling when a primitive gains a field.
struct Attributes {
  std::string operator()(const Input& p) const { return fmt::format("port={}", p.port); }
  std::string operator()(const Constant& /*unused*/) const { return {}; }
  std::string operator()(const Symbolic& p) const { return to_string(p.elements); }
  std::string operator()(const Map& /*unused*/) const { return {}; }
  std::string operator()(const Transpose& p) const { return "order=" + text(p.order); }
  std::string operator()(const Slice& p) const {
    const auto& [starts, steps] = p;
    return fmt::format("starts={} steps={}", to_string(starts), glowplug::to_string(steps));
  }
  std::string operator()(const Concat& p) const { return fmt::format("axis={}", p.axis); }
  std::string operator()(const Gather& p) const {
    const auto& [coordinates] = p;
    return text(coordinates);
  }
  std::string operator()(const Scatter& p) const {
    const auto& [coordinates, combine] = p;
    return fmt::format("{} {}", text(combine), text(coordinates));
  }
  std::string operator()(const Reduce& p) const {
    const auto& [reduction, axes] = p;
    return fmt::format("{} axes={}", text(reduction), text(axes));
  }
  std::string operator()(const Scan& p) const {
    const auto& [combine, axis] = p;
    return fmt::format("{} axis={}", text(combine), axis);
  }
  std::string operator()(const Softmax& p) const {
    const auto& [axis, log] = p;
    return fmt::format("axis={} log={}", axis, log);
  }
  std::string operator()(const Normalize& p) const {
    const auto& [axes, epsilon, centred] = p;
    return fmt::format("axes={} epsilon={} centred={}", text(axes), epsilon, centred);
  }
  std::string operator()(const Convolution& p) const {
    const auto& [sliding, groups] = p;
    return fmt::format("{} groups={}", text(sliding), groups);
  }
  std::string operator()(const Window& p) const {
    const auto& [reduction, kernel, sliding] = p;
    return fmt::format("{} kernel={} {}", text(reduction), glowplug::to_string(kernel), text(sliding));
  }
  std::string operator()(const Attention& p) const {
    const auto& [scale, has_bias, causal_offset, zero_nan_weights, fill] = p;
    return fmt::format("scale={} has_bias={} causal_offset={} zero_nan_weights={}{}", scale, has_bias,
                       causal_offset ? causal_offset->to_string() : "none", zero_nan_weights,
                       fill ? fmt::format(" fill={}", *fill) : "");
  }
  std::string operator()(const Sort& p) const { return fmt::format("descending={}", p.descending); }
  template <class P>
    requires std::is_empty_v<P>
  std::string operator()(const P& /*unused*/) const {
    return {};
  }
};

std::string contents(const Tensor& tensor) {
  if (tensor.size() > kMostElementsShown || tensor.dtype() == DType::kString) return {};
  std::vector<std::string> elements;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    elements.push_back(is_float(tensor.dtype()) ? fmt::format("{:g}", tensor.float_at(i))
                                                : std::to_string(tensor.integer_at(i)));
  }
  return fmt::format("[{}]", fmt::join(elements, ","));
}

std::string names(const std::vector<Value>& values) {
  std::string list;
  for (Value value : values) list += fmt::format("{}%{}", list.empty() ? "" : ", ", value->id);
  return list;
}

}  // namespace

std::string attributes_of(const Primitive& primitive) { return std::visit(Attributes{}, primitive); }

std::string to_string(const Node& node) {
  const std::string details =
      node.is<Constant>() ? contents(node.as<Constant>()->tensor) : attributes_of(node.primitive);
  return fmt::format("%{} = {}({}){}{} : {}{}", node.id, name_of(node.primitive), names(node.operands),
                     details.empty() ? "" : " ", details, name_of(node.dtype), to_string(node.shape));
}

std::string to_string(const Graph& graph) {
  std::string lines;
  for (const auto& node : graph.nodes) lines += to_string(*node) + "\n";
  return lines + "return " + names(graph.outputs) + "\n";
}

}  // namespace glowplug::ir
