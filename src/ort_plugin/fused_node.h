#pragma once

#include "ort_plugin/ort.h"
#include "session/session.h"

namespace glowplug::ort_plugin {

// A partition, which runs as a session of its own.
class FusedNode : public OrtNodeComputeInfo {
 public:
  // `memory` is where ONNX Runtime keeps the provider's tensors.
  FusedNode(std::string model, Ort::ConstNode node, const Options& options, Memory memory);

 private:
  void compute(Ort::KernelContext context) const;
  Tensor read(Ort::ConstValue value) const;

  Session session_;
  int device_id_;
  Memory memory_;
  bool copies_tensors_;  // they are on a card, but the session is on the CPU
  std::vector<std::string> inputs_;
};

}  // namespace glowplug::ort_plugin
