#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace glowplug::importer {

// The key of the external_data entry that stands in for a tensor's raw_data. Its value is an index into `weights`.
constexpr std::string_view kSkippedDataKey = "glowplug.skipped";

struct Skeleton {
  std::string message;                    // a ModelProto without its large raw_data fields
  std::vector<std::string_view> weights;  // those fields, where they lie in the original
};

// Protobuf would copy every weight, which takes longer than all the rest of loading.
Skeleton skip_weights(std::string_view serialized_model);

}  // namespace glowplug::importer
