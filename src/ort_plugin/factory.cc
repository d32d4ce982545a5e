// The plugin's entry points, and the devices that it offers.
#include <span>

#include "gpu/provider.h"
#include "ort_plugin/device_memory.h"
#include "ort_plugin/execution_provider.h"

namespace glowplug::ort_plugin {
namespace {

// The key that ONNX Runtime's Python package compares with the option device_id.
constexpr const char* kCardKey = "cuda_device_id";

class Factory : public OrtEpFactory {
 public:
  Factory();

 private:
  struct OfferedCard {
    std::shared_ptr<OrtHardwareDevice> hardware;
    Ort::MemoryInfo memory;
  };

  void find_cards();
  size_t offer(std::span<const OrtHardwareDevice* const> found, std::span<OrtEpDevice*> offered);

  std::vector<OfferedCard> cards_;
};

// ONNX Runtime looks for GPUs in sysfs, where some virtual machines show none, so CUDA is asked.
void Factory::find_cards() {
  for (const auto& card : gpu::report().cards) {  // even without NVRTC, which a compiled model does not need
    const auto number = static_cast<int>(cards_.size());
    Ort::KeyValuePairs metadata;
    metadata.Add("Description", card.name.c_str());
    OrtHardwareDevice* hardware = nullptr;
    Ort::ThrowOnError(Ort::GetEpApi().CreateHardwareDevice(OrtHardwareDeviceType_GPU, kNvidia, number, "NVIDIA",
                                                           metadata, &hardware));
    cards_.push_back({{hardware, Ort::GetEpApi().ReleaseHardwareDevice}, memory_info_for(number)});
  }
}

// Without a card the CPU is offered, so that a session can ask for device=cpu, or be told what is missing.
size_t Factory::offer(std::span<const OrtHardwareDevice* const> found, std::span<OrtEpDevice*> offered) {
  const OrtEpApi& api = Ort::GetEpApi();
  size_t count = 0;
  for (; count < std::min(cards_.size(), offered.size()); ++count) {
    Ort::KeyValuePairs metadata;
    Ort::KeyValuePairs options;
    metadata.Add(kCardKey, std::to_string(count).c_str());
    options.Add("device_id", std::to_string(count).c_str());
    Ort::ThrowOnError(api.CreateEpDevice(this, cards_[count].hardware.get(), metadata, options, &offered[count]));
    Ort::ThrowOnError(api.EpDevice_AddAllocatorInfo(offered[count], cards_[count].memory));
  }
  for (const OrtHardwareDevice* device : found) {
    if (count > 0 || Ort::ConstHardwareDevice(device).Type() != OrtHardwareDeviceType_CPU) continue;
    Ort::ThrowOnError(api.CreateEpDevice(this, device, nullptr, nullptr, &offered[count++]));
  }
  return count;
}

Factory::Factory() : OrtEpFactory{.ort_version_supported = ORT_API_VERSION} {
  find_cards();
  GetName = [](const OrtEpFactory*) noexcept { return kProviderName; };
  GetVendor = [](const OrtEpFactory*) noexcept { return "Glowplug"; };
  GetVendorId = [](const OrtEpFactory*) noexcept { return kNvidia; };
  GetVersion = [](const OrtEpFactory*) noexcept { return GLOWPLUG_VERSION; };
  GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const* found, size_t found_count,
                           OrtEpDevice** offered, size_t room, size_t* count) noexcept {
    return to_status([&] { *count = static_cast<Factory*>(self)->offer({found, found_count}, {offered, room}); });
  };
  CreateEp = [](OrtEpFactory*, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const* metadata, size_t count,
                const OrtSessionOptions* options, const OrtLogger*, OrtEp** provider) noexcept {
    return to_status([&] {
      if (count != 1) fail(ErrorKind::kInvalidArgument, "{} takes one device, got {}", kProviderName, count);
      const char* card = Ort::ConstKeyValuePairs(metadata[0]).GetValue(kCardKey);
      const std::optional<int> number = card != nullptr ? std::optional(std::stoi(card)) : std::nullopt;
      *provider = std::make_unique<ExecutionProvider>(options, number).release();
    });
  };
  ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept { delete static_cast<ExecutionProvider*>(provider); };
  CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo* memory, const OrtKeyValuePairs*,
                       OrtAllocator** allocator) noexcept {
    return to_status(
        [&] { *allocator = std::make_unique<CardAllocator>(Ort::ConstMemoryInfo(memory).GetDeviceId()).release(); });
  };
  ReleaseAllocator = [](OrtEpFactory*, OrtAllocator* allocator) noexcept {
    delete static_cast<CardAllocator*>(allocator);
  };
  CreateDataTransfer = [](OrtEpFactory* self, OrtDataTransferImpl** transfer) noexcept -> OrtStatus* {
    *transfer = static_cast<Factory*>(self)->cards_.empty() ? nullptr : data_transfer();
    return nullptr;
  };
  IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
}

}  // namespace
}  // namespace glowplug::ort_plugin

extern "C" [[gnu::visibility("default")]] OrtStatus* CreateEpFactories(const char* /*registered_name*/,
                                                                       const OrtApiBase* base,
                                                                       const OrtLogger* /*logger*/,
                                                                       OrtEpFactory** factories, size_t /*room*/,
                                                                       size_t* count) {
  const OrtApi* api = base->GetApi(ORT_API_VERSION);
  if (api == nullptr) return base->GetApi(1)->CreateStatus(ORT_FAIL, "Glowplug needs ONNX Runtime 1.24 or later");
  Ort::InitApi(api);
  return glowplug::ort_plugin::to_status([&] {
    factories[0] = new glowplug::ort_plugin::Factory;
    *count = 1;
  });
}

extern "C" [[gnu::visibility("default")]] OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete static_cast<glowplug::ort_plugin::Factory*>(factory);
  return nullptr;
}
