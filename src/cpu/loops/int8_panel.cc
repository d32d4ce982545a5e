#define GLOWPLUG_TARGET HWY_AVX3_DL
#include "cpu/loops/one_target.h"
#include "cpu/loops/panel-inl.h"

namespace glowplug::cpu {

std::optional<PanelLoop> int8_panel_loop() {
  using namespace HWY_NAMESPACE;
  if (!has_any_target(HWY_TARGET)) return std::nullopt;
  return PanelLoop{multiply<int8_t>, kLanes, kWidth};
}

}  // namespace glowplug::cpu
