#define GLOWPLUG_TARGET HWY_AVX3
#include "cpu/loops/one_target.h"
#include "cpu/loops/panel-inl.h"

namespace glowplug::cpu {

std::optional<PanelLoop> vnni512_panel_loop() {
  using namespace HWY_NAMESPACE;
  if (!has_any_target(HWY_TARGET) || !__builtin_cpu_supports("avx512vnni")) return std::nullopt;
  return PanelLoop{multiply<int8_t>, kLanes, kWidth};
}

std::optional<PanelLoop> small_byte512_panel_loop() {
  using namespace HWY_NAMESPACE;
  if (!has_any_target(HWY_TARGET)) return std::nullopt;
  return PanelLoop{multiply<SmallByte>, kLanes, kWidth};
}

}  // namespace glowplug::cpu
