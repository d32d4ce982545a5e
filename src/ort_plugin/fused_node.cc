#include "ort_plugin/fused_node.h"

#include "session/foreign_tensors.h"

namespace glowplug::ort_plugin {

FusedNode::FusedNode(std::string model, Ort::ConstNode node, const Options& options, Memory memory)
    : OrtNodeComputeInfo{.ort_version_supported = ORT_API_VERSION},
      session_(Session::from_bytes(std::move(model), options)),
      device_id_(options.device_id),
      memory_(memory),
      copies_tensors_(memory == Memory::kDevice && session_.device() != Device::kGpu) {
  for (const auto& input : node.GetInputs()) inputs_.push_back(input.GetName());
  CreateState = [](OrtNodeComputeInfo* self, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    *state = self;
    return nullptr;
  };
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
    return to_status([&] { static_cast<FusedNode*>(self)->compute(Ort::KernelContext(context)); });
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
}

Tensor FusedNode::read(Ort::ConstValue value) const {
  const auto info = value.GetTensorTypeAndShapeInfo();
  Tensor tensor = borrow_foreign(info.GetElementType(), info.GetShape(), value.GetTensorRawData(), memory_of(value));
  if (!copies_tensors_) return tensor;
  Tensor copy(tensor.dtype(), tensor.extents());
  copy_with_card(device_id_, copy.data(), tensor.data(), tensor.bytes());
  return copy;
}

void FusedNode::compute(Ort::KernelContext context) const {
  if (memory_ == Memory::kDevice) wait_for_default_stream(device_id_);
  Feeds feeds;
  for (size_t i = 0; i < inputs_.size(); ++i) feeds[inputs_[i]] = read(context.GetInput(i));

  const auto buffer = [&](size_t index, DType dtype, const Extents& extents) {
    Ort::UnownedValue value = context.GetOutput(index, extents);
    return borrow_foreign(static_cast<int>(dtype), extents, value.GetTensorMutableRawData(), memory_of(value));
  };
  if (copies_tensors_) {
    const std::vector<Datum> results = session_.run(feeds);
    for (size_t i = 0; i < results.size(); ++i) {
      const auto& result = std::get<Tensor>(results[i]);
      copy_with_card(device_id_, buffer(i, result.dtype(), result.extents()).data(), result.data(), result.bytes());
    }
    return;
  }
  std::vector<Destination> destinations;
  for (const PortInfo& output : session_.outputs()) {
    destinations.push_back({output.name, memory_, std::bind_front(buffer, destinations.size()), true});
  }
  session_.run_to(feeds, destinations);
}

}  // namespace glowplug::ort_plugin
