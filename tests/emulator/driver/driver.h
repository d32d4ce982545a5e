// What the files of the stand-in for libcuda share.
#pragma once

#include <functional>
#include <mutex>

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

// Starts a call that needs a current context. One such call runs at a time.
#define GLOWPLUG_ENTER_CONTEXT()                                             \
  if (!glowplug::emulator::has_context()) return CUDA_ERROR_INVALID_CONTEXT; \
  const std::scoped_lock lock(glowplug::emulator::driver_mutex)

namespace glowplug::emulator {

constexpr int kMostSharedBytes = 227 << 10;

inline std::mutex driver_mutex;
bool has_context();

// Work runs only once something waits for it, so that a missing wait shows.
using Work = std::function<void()>;
void enqueue(CUstream stream, Work work);
bool is_capturing(CUstream stream);
void finish(CUstream stream);
void finish_all_streams();

// Device memory faults except while work runs, so that a host that reads it is caught.
void open_device_memory(bool open);
// The allocations that a memset has touched, which arenas are and weights are not.
void open_activations(bool open);

}  // namespace glowplug::emulator
