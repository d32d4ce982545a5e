#include "ort_plugin/partition_options.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/log.h"
#include "session/shape_profiles.h"

namespace glowplug::ort_plugin {
namespace {

// As ONNX Runtime has inferred it.
std::optional<Extents> fixed_shape(Ort::ConstValueInfo value) {
  const auto info = value.TypeInfo().GetTensorTypeAndShapeInfo();
  if (!info.HasShape()) return {};
  const Extents extents = info.GetShape();
  return std::ranges::all_of(extents, [](int64_t size) { return size >= 0; }) ? std::optional(extents) : std::nullopt;
}

// Gives the name of an input whose shape stays unknown, if there is one.
std::optional<std::string> restrict_profile(std::string& text, Ort::ConstNode fused) {
  session::ShapeLists given = session::read_shape_lists(text);
  const size_t profiles = given.empty() ? 1 : given.begin()->second.size();
  text.clear();
  for (const auto& input : fused.GetInputs()) {
    std::vector<Extents>& shapes = given[input.GetName()];
    if (const auto fixed = fixed_shape(input); fixed && shapes.empty()) shapes.assign(profiles, *fixed);
    if (shapes.empty()) return input.GetName();
    for (const Extents& shape : shapes) text += fmt::format("{}:{},", input.GetName(), fmt::join(shape, "x"));
  }
  return {};
}

}  // namespace

Options options_for_partition(Options options, Ort::ConstNode fused) {
  // The partitions already follow these.
  options.op_types_to_exclude.clear();
  options.nodes_to_exclude.clear();
  options.min_subgraph_size = 1;

  const auto profiles = {&options.profile_min_shapes, &options.profile_opt_shapes, &options.profile_max_shapes};
  if (!options.context_enable && std::ranges::all_of(profiles, &std::string::empty)) return options;
  for (std::string* text : profiles) {
    const std::optional<std::string> unknown = restrict_profile(*text, fused);
    if (!unknown) continue;
    const std::string cause = fmt::format("the min, opt and max profiles must each give the shape of '{}'", *unknown);
    if (options.context_enable) fail(ErrorKind::kInvalidArgument, "cannot compile a partition: {}", cause);
    log(LogLevel::kWarning, "a partition is built at its first call, not at load: " + cause);
    for (std::string* each : profiles) each->clear();
    break;
  }
  return options;
}

}  // namespace glowplug::ort_plugin
