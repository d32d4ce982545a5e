#pragma once

#include <map>
#include <string>
#include <vector>

#include "onnx/model.h"
#include "session/session.h"

namespace glowplug::session {

// Feeds at one profile's shapes. They have no data: zeros_like() gives them some.
struct ShapeProfile {
  Feeds min;
  Feeds opt;
  Feeds max;
};

using ShapeLists = std::map<std::string, std::vector<Extents>>;  // by input, then by profile
ShapeLists read_shape_lists(std::string_view text);

// Throws unless the three options agree with each other and with the model's inputs.
std::vector<ShapeProfile> read_shape_profiles(const Options& options, const importer::Model& model);
// The one that the model declares. Throws if an input's shape can vary.
ShapeProfile fixed_profile(const importer::Model& model);
Feeds zeros_like(Feeds feeds);

}  // namespace glowplug::session
