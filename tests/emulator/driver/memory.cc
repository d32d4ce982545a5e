// Allocations and copies.
#include <cstring>
#include <map>
#include <vector>

#include "emulator/driver/driver.h"
#include "emulator/guarded_memory.h"

namespace glowplug::emulator {
namespace {

constexpr size_t kDeviceBytes = size_t{80} << 30;
constexpr size_t kAlignment = 256;

enum class Kind { kPageable, kPinned, kDevice };
struct Allocation {
  size_t bytes;
  Kind kind;
  bool holds_activations = false;
};
// Never destroyed, as a program's own static objects may free memory last.
auto& allocations = *new std::map<char*, Allocation>;

// NOLINTNEXTLINE(performance-no-int-to-ptr): the driver's addresses are integers.
char* pointer_to(CUdeviceptr address) { return reinterpret_cast<char*>(address); }

// Rows of bytes, and the allocation that they start in.
struct Span {
  Span(CUdeviceptr address, size_t width, size_t pitch = 0, size_t rows = 1)
      : start(pointer_to(address)), pitch(pitch) {
    auto found = allocations.upper_bound(start);
    if (found == allocations.begin()) return;
    --found;
    const char* end = found->first + found->second.bytes;
    if (start > end) return;
    allocation = &found->second;
    kind = allocation->kind;
    fits = start + (rows - 1) * pitch + width <= end;
  }

  char* start;
  size_t pitch;
  Allocation* allocation = nullptr;
  Kind kind = Kind::kPageable;
  bool fits = true;
};

CUresult allocate(char*& memory, size_t bytes, Kind kind) {
  if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  memory = bytes <= kDeviceBytes ? allocate_guarded(bytes, kAlignment) : nullptr;
  if (memory == nullptr) return CUDA_ERROR_OUT_OF_MEMORY;
  std::memset(memory, kPoison, bytes);
  set_accessible(memory, bytes, kind == Kind::kPinned);
  allocations[memory] = {bytes, kind};
  return CUDA_SUCCESS;
}

CUresult release(char* memory, Kind kind) {
  const auto found = allocations.find(memory);
  if (found == allocations.end() || found->second.kind != kind) return CUDA_ERROR_INVALID_VALUE;
  finish_all_streams();
  free_guarded(memory, found->second.bytes);
  allocations.erase(found);
  return CUDA_SUCCESS;
}

// As on a card, the call is done with pageable memory when it returns, and with no other kind.
CUresult copy(const Span& target, const Span& source, size_t width, size_t rows, CUstream stream) {
  if (!target.fits || !source.fits) return CUDA_ERROR_INVALID_VALUE;
  if (rows == 0) return CUDA_SUCCESS;
  const bool pageable = source.kind == Kind::kPageable || target.kind == Kind::kPageable;
  if (pageable && is_capturing(stream)) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  std::vector<char> staged;
  if (source.kind == Kind::kPageable) staged.assign(source.start, source.start + (rows - 1) * source.pitch + width);
  enqueue(stream, [=, staged = std::move(staged)] {
    const char* from = staged.empty() ? source.start : staged.data();
    for (size_t row = 0; row < rows; ++row)
      std::memmove(target.start + row * target.pitch, from + row * source.pitch, width);
  });
  if (target.kind == Kind::kPageable) finish(stream);
  return CUDA_SUCCESS;
}

}  // namespace

void open_device_memory(bool open) {
  for (const auto& [memory, allocation] : allocations) {
    if (allocation.kind == Kind::kDevice) set_accessible(memory, allocation.bytes, open);
  }
}

void open_activations(bool open) {
  for (const auto& [memory, allocation] : allocations) {
    if (allocation.holds_activations) set_accessible(memory, allocation.bytes, open);
  }
}

}  // namespace glowplug::emulator

using namespace glowplug::emulator;

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice /*device*/) {
  *bytes = kDeviceBytes;
  return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  GLOWPLUG_ENTER_CONTEXT();
  *free = *total = kDeviceBytes;
  for (const auto& [memory, allocation] : allocations) *free -= allocation.kind == Kind::kDevice ? allocation.bytes : 0;
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  GLOWPLUG_ENTER_CONTEXT();
  char* memory = nullptr;
  const CUresult result = allocate(memory, bytes, Kind::kDevice);
  *address = reinterpret_cast<CUdeviceptr>(memory);
  return result;
}

CUresult cuMemHostAlloc(void** address, size_t bytes, unsigned /*flags*/) {
  GLOWPLUG_ENTER_CONTEXT();
  char* memory = nullptr;
  const CUresult result = allocate(memory, bytes, Kind::kPinned);
  *address = memory;
  return result;
}

CUresult cuMemFree(CUdeviceptr address) {
  GLOWPLUG_ENTER_CONTEXT();
  return release(pointer_to(address), Kind::kDevice);
}

CUresult cuMemFreeHost(void* address) {
  GLOWPLUG_ENTER_CONTEXT();
  return release(static_cast<char*>(address), Kind::kPinned);
}

CUresult cuMemcpyAsync(CUdeviceptr target, CUdeviceptr source, size_t bytes, CUstream stream) {
  GLOWPLUG_ENTER_CONTEXT();
  return copy({target, bytes}, {source, bytes}, bytes, 1, stream);
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D* job, CUstream stream) {
  GLOWPLUG_ENTER_CONTEXT();
  if (job->srcMemoryType != CU_MEMORYTYPE_UNIFIED || job->dstMemoryType != CU_MEMORYTYPE_UNIFIED)
    return CUDA_ERROR_NOT_SUPPORTED;
  const size_t width = job->WidthInBytes;
  if (job->srcPitch < job->srcXInBytes + width || job->dstPitch < job->dstXInBytes + width)
    return CUDA_ERROR_INVALID_VALUE;
  return copy({job->dstDevice + job->dstY * job->dstPitch + job->dstXInBytes, width, job->dstPitch, job->Height},
              {job->srcDevice + job->srcY * job->srcPitch + job->srcXInBytes, width, job->srcPitch, job->Height}, width,
              job->Height, stream);
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t bytes, CUstream stream) {
  GLOWPLUG_ENTER_CONTEXT();
  const Span target(address, bytes);
  if (target.kind == Kind::kPageable || !target.fits) return CUDA_ERROR_INVALID_VALUE;
  target.allocation->holds_activations = target.kind == Kind::kDevice;
  enqueue(stream, [=] { std::memset(target.start, value, bytes); });
  return CUDA_SUCCESS;
}
