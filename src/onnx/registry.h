#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace glowplug::importer {

class Expansion;
class HostCall;
class Lowering;

// An operator has one of these, for all its opsets. Constant and Identity have none: the loader resolves them.
struct Operator {
  std::function<void(Lowering&)> lower;    // to primitives
  std::function<void(HostCall&)> run;      // on the host: control flow, containers and text
  std::function<void(Expansion&)> expand;  // into several nodes, as the model loads
};

// Operators by name. Those of other domains than ONNX's own are named like "com.microsoft.Gelu".
class Registry {
 public:
  void add(const std::string& name, std::function<void(Lowering&)> lower) { operators_[name].lower = std::move(lower); }
  void add_host(const std::string& name, std::function<void(HostCall&)> run) { operators_[name].run = std::move(run); }
  void add_expanded(const std::string& name, std::function<void(Expansion&)> expand) {
    operators_[name].expand = std::move(expand);
  }

  const Operator* find(const std::string& name) const;
  const std::map<std::string, Operator>& operators() const { return operators_; }

 private:
  std::map<std::string, Operator> operators_;
};

const Registry& registry();

}  // namespace glowplug::importer
