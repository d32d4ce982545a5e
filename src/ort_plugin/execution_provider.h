#pragma once

#include <optional>
#include <set>

#include "ort_plugin/ort.h"
#include "session/options.h"

namespace glowplug::ort_plugin {

// Glowplug's part in one of ONNX Runtime's sessions.
class ExecutionProvider : public OrtEp {
 public:
  // `card` is the one that ONNX Runtime has chosen, if there is any.
  ExecutionProvider(const OrtSessionOptions* session_options, std::optional<int> card);

 private:
  void claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* support);
  void compile(const OrtGraph** graphs, const OrtNode** nodes, size_t count, OrtNodeComputeInfo** results,
               OrtNode** contexts);

  Options options_;
  Memory memory_;
  int contexts_made_ = 0;
  std::set<std::string> model_inputs_;  // empty while the graph last claimed, which compiles next, is a body
};

}  // namespace glowplug::ort_plugin
