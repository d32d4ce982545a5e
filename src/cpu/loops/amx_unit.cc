#include "cpu/loops/amx_unit.h"

#include <hwy/targets.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cpu/loops/targets.h"

namespace glowplug::cpu::amx {

bool is_usable() {
  if (!has_any_target(HWY_AVX3_SPR)) return false;
  // Linux refuses if the processor lacks the unit, or a thread's signal stack could not hold its registers.
  constexpr int kRequestPermission = 0x1023;
  constexpr int kRegisterState = 18;
  static const bool granted = syscall(SYS_arch_prctl, kRequestPermission, kRegisterState) == 0;
  return granted;
}

}  // namespace glowplug::cpu::amx
