#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace glowplug {

// What a model says about itself.
struct Metadata {
  std::string producer_name;
  std::string graph_name;
  std::string domain;
  std::string description;
  std::string graph_description;
  int64_t version = 0;
  std::map<std::string, std::string> custom;
};

}  // namespace glowplug
