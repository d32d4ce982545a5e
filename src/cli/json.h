#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "session/session.h"

namespace glowplug::cli {

using Json = nlohmann::ordered_json;

inline std::string to_text(const Json& json) { return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n"; }

inline Json to_json(const ir::Origin& node) { return {{"name", node.name}, {"op_type", node.op_type}}; }

inline Json to_json(const KernelInfo& kernel) {
  Json nodes = Json::array();
  for (const auto& node : kernel.origins) nodes.push_back(to_json(*node));
  return {{"summary", kernel.summary}, {"tactic", kernel.tactic}, {"nodes", nodes}};
}

// The fields that open every report.
inline Json call_json(const Session& session, const Feeds& feeds) {
  Json inputs = Json::object();
  for (const auto& [name, datum] : feeds) {
    if (const auto* tensor = std::get_if<Tensor>(&datum)) {
      inputs[name] = {{"type", name_of(tensor->dtype())}, {"shape", tensor->extents()}};
    }
  }
  return {{"device", session.device() == Device::kGpu ? "gpu" : "cpu"},
          {"device_name", session.device_name()},
          {"inputs", inputs}};
}

}  // namespace glowplug::cli
