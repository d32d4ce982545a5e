// What NVRTC gives every kernel, for the host's compiler. Standard headers would take longer than the kernel itself.
#pragma once

#include "machine.h"

#define __device__
#define __global__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)
#define __maxnreg__(...)
#define __cluster_dims__(...)

static glowplug::emulator::Machine* machine;

#define threadIdx (machine->thread_index)
#define blockIdx (machine->block_index)
#define blockDim (machine->block_size)
#define gridDim (machine->grid_size)

extern "C" {
void* memcpy(void*, const void*, unsigned long);
#define UNARY(name)     \
  float name##f(float); \
  double name(double);
#define BINARY(name)           \
  float name##f(float, float); \
  double name(double, double);
// clang-format off
UNARY(floor) UNARY(ceil) UNARY(rint) UNARY(trunc) UNARY(fabs) UNARY(sqrt) UNARY(erf) UNARY(erfc)
UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log1p)
UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan)
UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh)
BINARY(fmod) BINARY(pow) BINARY(fmin) BINARY(fmax) BINARY(copysign)
#undef UNARY
#undef BINARY
float fmaf(float, float, float);
double fma(double, double, double);
// clang-format on
}

template <auto kKernel>
struct EntryOf;

template <class... Arguments, void (*kKernel)(Arguments...)>
struct EntryOf<kKernel> {
  static constexpr unsigned long kSizes[] = {sizeof(Arguments)..., 0};

  template <class T>
  static T read(const void* argument) {
    T value;
    memcpy(&value, argument, sizeof value);
    return value;
  }
  explicit EntryOf(Arguments... arguments) { kKernel(arguments...); }
  static void run(glowplug::emulator::Machine* running, void* const* arguments) {
    machine = running;
    EntryOf{read<Arguments>(*arguments++)...};  // braces evaluate from left to right
  }
  static constexpr glowplug::emulator::Entry kEntry{run, kSizes};
};
