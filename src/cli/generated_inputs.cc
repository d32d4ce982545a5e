#include <algorithm>
#include <map>
#include <random>

#include "cli/feeds.h"
#include "cli/text.h"
#include "core/error.h"

namespace glowplug::cli {
namespace {

using Shapes = std::map<std::string, Extents>;     // by input
using AxisSizes = std::map<std::string, int64_t>;  // by the name of an axis

// trtexec wants quotes around a name that holds a colon.
std::string_view unquoted(std::string_view name) {
  const bool quoted = name.size() >= 2 && name.front() == name.back() && (name.front() == '\'' || name.front() == '"');
  return quoted ? name.substr(1, name.size() - 2) : name;
}

// The last colon ends the name, which a model with one input needs not be given.
void add_shape(Shapes& shapes, std::string_view entry, const std::vector<PortInfo>& inputs) {
  const size_t colon = entry.rfind(':');
  const bool is_named = colon != std::string_view::npos;
  const std::optional<Extents> extents = parse_extents(is_named ? entry.substr(colon + 1) : entry, "xX");
  if (!extents || (!is_named && inputs.size() != 1)) {
    fail(ErrorKind::kInvalidArgument, "--shapes expects entries such as ids:1x128, got '{}'", entry);
  }
  const std::string name(is_named ? unquoted(trim(entry.substr(0, colon))) : inputs[0].name);
  if (std::ranges::find(inputs, name, &PortInfo::name) == inputs.end()) {
    fail(ErrorKind::kInvalidArgument, "--shapes: the model has no input '{}'; its inputs are {}", name,
         list_names(inputs));
  }
  if (!shapes.emplace(name, *extents).second) {
    fail(ErrorKind::kInvalidArgument, "--shapes: input '{}' is given twice", name);
  }
}

Shapes given_shapes(const std::vector<PortInfo>& inputs, const InputSources& sources, const Feeds& files) {
  Shapes shapes;
  for (const std::string& list : sources.shapes) {
    for (const std::string_view entry : split(list, ",")) {
      if (!entry.empty()) add_shape(shapes, entry, inputs);
    }
  }
  for (const auto& [name, datum] : files) {
    const Extents& in_file = std::get<Tensor>(datum).extents();
    const Extents& asked = shapes.emplace(name, in_file).first->second;
    if (asked != in_file) {
      fail(ErrorKind::kInvalidArgument, "input '{}' is {} in --shapes but {} in its file", name, to_string(asked),
           to_string(in_file));
    }
  }
  return shapes;
}

// So that one input's shape also sizes the others that share its axes.
AxisSizes named_axis_sizes(const std::vector<PortInfo>& inputs, const Shapes& shapes) {
  AxisSizes sizes;
  for (const PortInfo& input : inputs) {
    const auto given = shapes.find(input.name);
    if (given == shapes.end() || !input.shape || input.shape->size() != given->second.size()) continue;
    for (size_t axis = 0; axis < given->second.size(); ++axis) {
      if (const auto* name = std::get_if<std::string>(&(*input.shape)[axis])) sizes.emplace(*name, given->second[axis]);
    }
  }
  return sizes;
}

Extents default_extents(const PortInfo& input, const AxisSizes& sizes) {
  if (!input.shape) fail(ErrorKind::kInvalidArgument, "input '{}' declares no rank: give it in --shapes", input.name);
  Extents extents;
  for (const PortInfo::Axis& axis : *input.shape) {
    const auto* fixed = std::get_if<int64_t>(&axis);
    const auto* name = std::get_if<std::string>(&axis);
    if (fixed != nullptr) {
      extents.push_back(*fixed);
    } else {
      extents.push_back(name != nullptr && sizes.contains(*name) ? sizes.at(*name) : 1);
    }
  }
  return extents;
}

// A model does not declare which integers it takes, so this goes by convention.
std::uniform_int_distribution<int> safe_integers(std::string_view name, const Tensor& tensor) {
  using Range = std::uniform_int_distribution<int>;
  if (name.find("type") != std::string_view::npos) return Range(0, 0);           // token types: some models have one
  if (tensor.size() == 1 || tensor.dtype() == DType::kBool) return Range(1, 1);  // a count, a size or a switch
  if (tensor.dtype() == DType::kUint8) return Range(0, 255);                     // pixels
  return Range(0, 1);                                                            // indices into any table
}

Tensor generate(const PortInfo& input, const Extents& extents, std::mt19937_64& random) {
  if (!input.type.starts_with("tensor(") || !input.dtype || input.dtype == DType::kString) {
    fail(ErrorKind::kInvalidArgument, "cannot generate input '{}', which is a {}", input.name, input.type);
  }
  Tensor tensor(*input.dtype, extents);
  const std::string name = lower_case(input.name);
  const bool is_mask = name.find("mask") != std::string::npos;
  std::normal_distribution<double> floats;
  std::uniform_int_distribution<int> integers = safe_integers(name, tensor);
  for (int64_t i = 0, count = tensor.size(); i < count; ++i) {
    if (is_mask) {
      tensor.set_integer(i, 1);
    } else if (is_float(tensor.dtype())) {
      tensor.set_float(i, floats(random));
    } else {
      tensor.set_integer(i, integers(random));
    }
  }
  return tensor;
}

}  // namespace

Feeds complete_feeds(const std::vector<PortInfo>& inputs, const InputSources& sources) {
  Feeds feeds = to_feeds(read_input_files(inputs, sources));
  const Shapes shapes = given_shapes(inputs, sources, feeds);
  const AxisSizes sizes = named_axis_sizes(inputs, shapes);
  std::mt19937_64 random(sources.seed);
  for (const PortInfo& input : inputs) {
    if (feeds.contains(input.name)) continue;
    if (shapes.contains(input.name)) {
      feeds[input.name] = generate(input, shapes.at(input.name), random);
    } else if (input.type.starts_with("optional(")) {
      feeds[input.name] = std::monostate();
    } else {
      feeds[input.name] = generate(input, default_extents(input, sizes), random);
    }
  }
  return feeds;
}

}  // namespace glowplug::cli
