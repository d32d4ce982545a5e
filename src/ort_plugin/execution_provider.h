#pragma once

#include <optional>

#include "ort_plugin/ort.h"
#include "session/options.h"

namespace glowplug::ort_plugin {

// Glowplug's part in one of ONNX Runtime's sessions.
class ExecutionProvider : public OrtEp {
 public:
  // `card` is the one that ONNX Runtime has chosen, if there is any.
  ExecutionProvider(const OrtSessionOptions* session_options, std::optional<int> card);

 private:
  void claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* support) const;
  void compile(const OrtGraph** graphs, const OrtNode** nodes, size_t count, OrtNodeComputeInfo** results) const;

  Options options_;
  Memory memory_;
};

}  // namespace glowplug::ort_plugin
