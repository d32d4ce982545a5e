#define GLOWPLUG_TARGET HWY_AVX3_ZEN4
#include "cpu/loops/one_target.h"
#include "cpu/loops/panel-inl.h"

namespace glowplug::cpu {

std::optional<PanelLoop> bf16_panel_loop() {
  using namespace HWY_NAMESPACE;
  // Highway names the target of these instructions after the maker.
  if (!has_any_target(HWY_AVX3_ZEN4 | HWY_AVX3_SPR)) return std::nullopt;
  return PanelLoop{multiply<hwy::bfloat16_t>, kLanes, kWidth};
}

}  // namespace glowplug::cpu
