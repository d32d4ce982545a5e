#include "ort_plugin/device_memory.h"

#include "core/log.h"
#include "session/foreign_tensors.h"

namespace glowplug::ort_plugin {
namespace {

bool is_card(const OrtMemoryDevice* device) {
  const OrtEpApi& api = Ort::GetEpApi();
  return api.MemoryDevice_GetDeviceType(device) == OrtMemoryInfoDeviceType_GPU &&
         api.MemoryDevice_GetVendorId(device) == kNvidia;
}

bool can_copy(const OrtDataTransferImpl* /*self*/, const OrtMemoryDevice* source,
              const OrtMemoryDevice* target) noexcept {
  const auto is_reachable = [](const OrtMemoryDevice* device) {
    return is_card(device) || Ort::GetEpApi().MemoryDevice_GetDeviceType(device) == OrtMemoryInfoDeviceType_CPU;
  };
  return (is_card(source) || is_card(target)) && is_reachable(source) && is_reachable(target);
}

int card_between(const OrtValue* source, const OrtValue* target) {
  const OrtEpApi& api = Ort::GetEpApi();
  const OrtMemoryDevice* from = api.Value_GetMemoryDevice(source);
  return static_cast<int>(api.MemoryDevice_GetDeviceId(is_card(from) ? from : api.Value_GetMemoryDevice(target)));
}

OrtStatus* copy_tensors(OrtDataTransferImpl* /*self*/, const OrtValue** sources, OrtValue** targets,
                        OrtSyncStream** /*streams*/, size_t count) noexcept {
  return to_status([&] {
    for (size_t i = 0; i < count; ++i) {
      const Ort::ConstValue source(sources[i]);
      copy_on_default_stream(card_between(sources[i], targets[i]),
                             Ort::UnownedValue(targets[i]).GetTensorMutableRawData(), source.GetTensorRawData(),
                             source.GetTensorSizeInBytes());
    }
    for (size_t i = 0; i < count; ++i) wait_for_default_stream(card_between(sources[i], targets[i]));
  });
}

}  // namespace

Ort::MemoryInfo memory_info_for(int device_id) {
  return {
      "Glowplug", OrtMemoryInfoDeviceType_GPU, kNvidia, static_cast<uint32_t>(device_id), OrtDeviceMemoryType_DEFAULT,
      0,          OrtDeviceAllocator};
}

CardAllocator::CardAllocator(int device_id) : OrtAllocator{}, device_id_(device_id), info_(memory_info_for(device_id)) {
  version = ORT_API_VERSION;
  Alloc = Reserve = [](OrtAllocator* self, size_t bytes) { return static_cast<CardAllocator*>(self)->allocate(bytes); };
  Free = [](OrtAllocator* self, void* address) { static_cast<CardAllocator*>(self)->release(address); };
  Info = [](const OrtAllocator* self) -> const OrtMemoryInfo* {
    return static_cast<const CardAllocator*>(self)->info_;
  };
}

void* CardAllocator::allocate(size_t bytes) {
  const std::scoped_lock lock(mutex_);
  try {
    if (!card_) card_.emplace(device_id_);
    const gpu::Owned<char*> block = pool_->allocate(*card_, bytes);
    blocks_[block.get()] = block;
    return block.get();
  } catch (const std::exception& error) {
    log(LogLevel::kError, error.what());  // the interface has only null to report it with
    return nullptr;
  }
}

void CardAllocator::release(void* address) {
  const std::scoped_lock lock(mutex_);
  blocks_.erase(address);
}

OrtDataTransferImpl* data_transfer() {
  static OrtDataTransferImpl transfer{ORT_API_VERSION, [](OrtDataTransferImpl*) noexcept {}, can_copy, copy_tensors};
  return &transfer;
}

}  // namespace glowplug::ort_plugin
