#include <fmt/ranges.h>

#include <map>

#include "cli/commands.h"

namespace glowplug::cli {

void list_operators() {
  std::map<std::string, std::vector<std::string>> by_domain;
  for (const std::string& name : supported_operators()) {
    const size_t dot = name.rfind('.');
    by_domain[dot == std::string::npos ? "ai.onnx" : name.substr(0, dot)].push_back(name.substr(dot + 1));
  }
  fmt::print("| Domain | Operators |\n|---|---|\n");
  for (const auto& [domain, names] : by_domain) fmt::print("| `{}` | {} |\n", domain, fmt::join(names, ", "));
}

}  // namespace glowplug::cli
