#include <algorithm>
#include <map>
#include <random>

#include "cli/feeds.h"
#include "cli/text.h"
#include "core/error.h"
#include "session/sample_inputs.h"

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
  if (!std::ranges::contains(inputs, name, &PortInfo::name)) {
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

void add_axis_size(AxisSizes& sizes, std::string_view entry, const std::vector<PortInfo>& inputs) {
  const size_t colon = entry.rfind(':');
  const std::optional<Extents> size = parse_extents(entry.substr(colon + 1), "");
  if (colon == std::string_view::npos || !size || size->size() != 1) {
    fail(ErrorKind::kInvalidArgument, "-f expects an entry such as batch:8, got '{}'", entry);
  }
  const std::string name(trim(entry.substr(0, colon)));
  const auto has_axis = [axis = PortInfo::Axis(name)](const PortInfo& input) {
    return input.shape && std::ranges::contains(*input.shape, axis);
  };
  if (std::ranges::none_of(inputs, has_axis)) {
    fail(ErrorKind::kInvalidArgument, "-f: no input has an axis named '{}'", name);
  }
  sizes[name] = size->front();
}

// So that one input's shape also sizes the others that share its axes.
AxisSizes named_axis_sizes(const std::vector<PortInfo>& inputs, const InputSources& sources, const Shapes& shapes) {
  AxisSizes sizes;
  for (const std::string& entry : sources.axis_sizes) add_axis_size(sizes, entry, inputs);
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

}  // namespace

Feeds complete_feeds(const std::vector<PortInfo>& inputs, const InputSources& sources) {
  Feeds feeds = to_feeds(read_input_files(inputs, sources));
  const Shapes shapes = given_shapes(inputs, sources, feeds);
  const AxisSizes sizes = named_axis_sizes(inputs, sources, shapes);
  std::mt19937_64 random(sources.seed);
  for (const PortInfo& input : inputs) {
    if (feeds.contains(input.name)) continue;
    if (shapes.contains(input.name)) {
      feeds[input.name] = sample_input(input, shapes.at(input.name), random);
    } else if (input.type.starts_with("optional(")) {
      feeds[input.name] = std::monostate();
    } else {
      feeds[input.name] = sample_input(input, default_extents(input, sizes), random);
    }
  }
  return feeds;
}

}  // namespace glowplug::cli
