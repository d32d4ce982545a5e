#include "session/devices.h"

#include <algorithm>

#include "core/error.h"
#include "core/log.h"
#include "cpu/provider.h"
#include "gpu/provider.h"

namespace glowplug::session {
namespace {

std::unique_ptr<Provider> make_gpu(const Options& options, const std::shared_ptr<gpu::Bundle>& bundle) {
  return gpu::make_provider({.device_id = options.device_id,
                             .precision = options.precision,
                             .arch = options.gpu_arch,
                             .build_only = options.gpu_build_only,
                             .tune = options.deterministic ? false : options.gpu_tune,
                             .serial = options.gpu_serial,
                             .deterministic = options.deterministic,
                             .memory_limit = options.gpu_mem_limit,
                             .application_stream = options.user_compute_stream,
                             .cache = {options.cache, options.cache_dir, options.cache_max_bytes},
                             .bundle = bundle,
                             .use_nvrtc = options.gpu_nvrtc});
}

std::unique_ptr<Provider> choose_gpu(const Options& options, const std::shared_ptr<gpu::Bundle>& bundle) {
  if (options.device == Device::kCpu) return nullptr;
  if (options.device == Device::kGpu || options.gpu_build_only || options.strict) return make_gpu(options, bundle);
  if (options.device == Device::kAuto && gpu::report().cards.empty()) return nullptr;
  try {
    return make_gpu(options, bundle);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kDevice) throw;
    log(LogLevel::kWarning, fmt::format("running on the CPU, since the GPU cannot be used: {}", error.what()));
    return nullptr;
  }
}

// A tensor as rows that each hold the whole of one axis.
struct Rows {
  size_t count;
  size_t step_bytes;  // from one index of the axis to the next
};

Rows rows_of(const Tensor& tensor, int axis) {
  if (bits_of(tensor.dtype()) < 8) {
    fail(ErrorKind::kUnsupported, "tensors of {} cannot be split or joined here", name_of(tensor.dtype()));
  }
  const auto at = tensor.extents().begin() + axis;
  return {static_cast<size_t>(element_count(Extents(tensor.extents().begin(), at))),
          bytes_of(tensor.dtype(), element_count(Extents(at + 1, tensor.extents().end())))};
}

template <class T>
void copy_rows(const Tensor& source, const Tensor& target, const RowCopy& rows) {
  for (size_t row = 0; row < rows.rows; ++row) {
    std::copy_n(static_cast<const T*>(source.data()) + (rows.source_offset + row * rows.source_pitch) / sizeof(T),
                rows.row_bytes / sizeof(T),
                static_cast<T*>(target.data()) + (rows.target_offset + row * rows.target_pitch) / sizeof(T));
  }
}

}  // namespace

Devices::Devices(Options options, const std::shared_ptr<gpu::Bundle>& bundle)
    : options_(std::move(options)), gpu_(choose_gpu(options_, bundle)) {
  if (!gpu_ && !cpu::computes_in(options_.precision) && !options_.int8) {
    log(LogLevel::kWarning, "this CPU has no instructions for the precision that was asked for, and computes in fp32");
  }
}

Provider& Devices::provider(Device device) {
  if (device == Device::kGpu) return *gpu_;
  // Beside a GPU, the CPU is where nodes go to be exact.
  std::call_once(cpu_made_,
                 [&] { cpu_ = cpu::make_provider({options_.threads, gpu_ ? Precision::kFp32 : options_.precision}); });
  return *cpu_;
}

void Devices::await_application() {
  if (gpu_) gpu_->await_application();
}

void Devices::trim() {
  if (gpu_) gpu_->trim();
  provider(Device::kCpu).trim();
}

Tensor Devices::allocate(DType dtype, Extents extents, Memory memory) {
  return provider(memory == Memory::kHost ? Device::kCpu : Device::kGpu).allocate(dtype, std::move(extents));
}

void Devices::copy(const Tensor& source, const Tensor& target, const RowCopy& rows) {
  if (rows.rows == 0 || rows.row_bytes == 0) return;
  if (source.memory() == Memory::kDevice || target.memory() == Memory::kDevice) {
    gpu_->copy(source, target, rows);
  } else if (source.dtype() == DType::kString) {
    copy_rows<std::string>(source, target, rows);
  } else {
    copy_rows<std::byte>(source, target, rows);
  }
}

void Devices::copy(const Tensor& source, const Tensor& target) {
  const size_t bytes = source.bytes();
  copy(source, target, {.row_bytes = bytes, .source_pitch = bytes, .target_pitch = bytes});
}

Tensor Devices::copy_to(Memory memory, const Tensor& tensor) {
  Tensor result = allocate(tensor.dtype(), tensor.extents(), memory);
  copy(tensor, result);
  return result;
}

Tensor Devices::slice(const Tensor& tensor, int axis, int64_t start, int64_t size) {
  const auto [count, step] = rows_of(tensor, axis);
  Extents extents = tensor.extents();
  extents[axis] = size;
  Tensor result = allocate(tensor.dtype(), std::move(extents), tensor.memory());
  copy(tensor, result,
       {.rows = count,
        .row_bytes = size * step,
        .source_offset = start * step,
        .source_pitch = tensor.extents()[axis] * step,
        .target_pitch = size * step});
  return result;
}

Tensor Devices::concat(std::span<const Tensor> parts, int axis) {
  const Tensor& first = parts.front();
  Extents extents = first.extents();
  int64_t total = 0;
  Memory memory = Memory::kHost;
  for (const Tensor& part : parts) {
    if (part.rank() == first.rank()) extents[axis] = part.extents()[axis];
    if (part.dtype() != first.dtype() || part.extents() != extents) {
      fail(ErrorKind::kInvalidArgument, "cannot join {}{} and {}{} along axis {}", name_of(first.dtype()),
           to_string(first.extents()), name_of(part.dtype()), to_string(part.extents()), axis);
    }
    total += extents[axis];
    if (part.memory() == Memory::kDevice) memory = Memory::kDevice;
  }
  extents[axis] = total;
  Tensor result = allocate(first.dtype(), std::move(extents), memory);
  const auto [count, step] = rows_of(result, axis);
  size_t offset = 0;
  for (const Tensor& part : parts) {
    const size_t bytes = part.extents()[axis] * step;
    copy(part, result,
         {.rows = count,
          .row_bytes = bytes,
          .source_pitch = bytes,
          .target_offset = offset,
          .target_pitch = total * step});
    offset += bytes;
  }
  return result;
}

}  // namespace glowplug::session
