#define GLOWPLUG_TARGET HWY_AVX2
#include "cpu/loops/one_target.h"
#include "cpu/loops/panel-inl.h"

namespace glowplug::cpu {

std::optional<PanelLoop> vnni256_panel_loop() {
  using namespace HWY_NAMESPACE;
  if (!has_any_target(HWY_TARGET) || !__builtin_cpu_supports("avxvnni")) return std::nullopt;
  return PanelLoop{multiply<int8_t>, kLanes, kWidth};
}

std::optional<PanelLoop> small_byte_panel_loop() {
  using namespace HWY_NAMESPACE;
  // Wider vectors of int16 do at least as many products in a cycle.
  if (!has_any_target(HWY_TARGET) || has_any_target(HWY_AVX3)) return std::nullopt;
  return PanelLoop{multiply<SmallByte>, kLanes, kWidth};
}

}  // namespace glowplug::cpu
