#include "gpu/card.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/fork.h"
#include "provider/provider.h"

namespace glowplug::gpu {
namespace {

CUdevice device_at(int ordinal) {
  const int count = card_count();
  if (ordinal < 0 || ordinal >= count) {
    fail(ErrorKind::kDevice, "device_id is {}, but the driver sees {} GPU(s), counted from 0", ordinal, count);
  }
  CUdevice device = 0;
  check(driver().cuDeviceGet(&device, ordinal), "finding the GPU");
  return device;
}

int attribute(CUdevice device, CUdevice_attribute which) {
  int value = 0;
  check(driver().cuDeviceGetAttribute(&value, which, device), "describing the GPU");
  return value;
}

}  // namespace

int card_count() {
  if (driver().generation != fork_generation()) {
    fail(ErrorKind::kDevice,
         "this process was forked after CUDA had started in its parent, so it cannot use the GPU: make sessions only "
         "after the fork, or start workers with 'spawn'");
  }
  int count = 0;
  check(driver().cuDeviceGetCount(&count), "counting GPUs");
  return count;
}

CardInfo describe_card(int ordinal) {
  const CUdevice device = device_at(ordinal);
  std::array<char, 256> name{};
  check(driver().cuDeviceGetName(name.data(), name.size(), device), "describing the GPU");
  CardInfo info{.name = name.data()};
  check(driver().cuDeviceTotalMem(&info.memory_bytes, device), "describing the GPU");
  info.spec = {.arch = 10 * attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                       attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
               .sm_count = attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
               .shared_bytes = attribute(device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)};
  info.cycles_per_second = 1e3 * attribute(device, CU_DEVICE_ATTRIBUTE_CLOCK_RATE);
  info.bytes_per_second = 2e3 * attribute(device, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE) *
                          attribute(device, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8;  // two transfers a cycle
  return info;
}

Card::Card(int ordinal, size_t memory_limit) : info_(describe_card(ordinal)), memory_limit_(memory_limit) {
  check(driver().cuDevicePrimaryCtxRetain(&context_, device_at(ordinal)), "creating the CUDA context");
}

Card::Scope::Scope(const Card& card) { check(driver().cuCtxPushCurrent(card.context_), "entering the CUDA context"); }
Card::Scope::~Scope() { driver().cuCtxPopCurrent(nullptr); }

size_t Card::bytes_in_use() const {
  const Scope scope(*this);
  size_t free = 0;
  size_t total = 0;
  check(driver().cuMemGetInfo(&free, &total), "measuring memory");
  return total - free;
}

Owned<char*> Card::allocate(size_t bytes) const {
  const Scope scope(*this);
  size_t held = *allocated_;
  do {
    if (memory_limit_ != 0 && bytes > memory_limit_ - held) {
      throw OutOfMemory(fmt::format("gpu_mem_limit is {} bytes, but the session holds {} and needs {} more",
                                    memory_limit_, held, bytes));
    }
  } while (!allocated_->compare_exchange_weak(held, held + bytes));
  CUdeviceptr address = 0;
  const CUresult result = driver().cuMemAlloc(&address, std::max<size_t>(bytes, 1));
  if (result != CUDA_SUCCESS) *allocated_ -= bytes;
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    throw OutOfMemory(
        fmt::format("the GPU is out of memory: the session holds {} bytes and needs {} more", held, bytes));
  }
  check(result, "allocating memory");
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver's addresses are integers.
  return own(reinterpret_cast<char*>(address), [allocated = allocated_, bytes](char* memory) {
    driver().cuMemFree(address_of(memory));
    *allocated -= bytes;
  });
}

Owned<char*> Card::allocate_mapped(size_t bytes) const {
  const Scope scope(*this);
  void* memory = nullptr;
  check(driver().cuMemHostAlloc(&memory, bytes, CU_MEMHOSTALLOC_DEVICEMAP), "allocating pinned memory");
  std::memset(memory, 0, bytes);
  return own(static_cast<char*>(memory), driver().cuMemFreeHost);
}

Owned<CUstream> Card::make_stream() const {
  const Scope scope(*this);
  CUstream stream = nullptr;
  check(driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "creating a stream");
  return own(stream, driver().cuStreamDestroy);
}

Owned<CUevent> Card::make_event() const {
  const Scope scope(*this);
  CUevent event = nullptr;
  check(driver().cuEventCreate(&event, CU_EVENT_DEFAULT), "creating an event");
  return own(event, driver().cuEventDestroy);
}

Owned<CUmodule> Card::load_module(const std::string& image) const {
  const Scope scope(*this);
  CUmodule module = nullptr;
  check(driver().cuModuleLoadData(&module, image.c_str()), "loading a kernel");
  return own(module, driver().cuModuleUnload);
}

void Card::copy(void* target, const void* source, size_t bytes) const {
  const Scope scope(*this);
  copy_async(target, source, bytes, CU_STREAM_PER_THREAD);
  check(driver().cuStreamSynchronize(CU_STREAM_PER_THREAD), "copying");
}

void copy_async(void* target, const void* source, size_t bytes, CUstream stream) {
  if (bytes > 0) check(driver().cuMemcpyAsync(address_of(target), address_of(source), bytes, stream), "copying");
}

}  // namespace glowplug::gpu
