#include "cpu/loops/panel.h"

// Only this file gains from the target that has VNNI.
#undef GLOWPLUG_VNNI_TARGET
#define GLOWPLUG_VNNI_TARGET 0

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/loops/int8_panel.cc"
#include <hwy/foreach_target.h>

#include "cpu/loops/panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glowplug::cpu::HWY_NAMESPACE {
namespace {

std::optional<PanelLoop> vnni_loop() {
#if HWY_TARGET == HWY_AVX3_DL
  return PanelLoop{multiply<int8_t>, kLanes, kWidth};
#else
  return std::nullopt;
#endif
}

}  // namespace
}  // namespace glowplug::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glowplug::cpu {

HWY_EXPORT(vnni_loop);
std::optional<PanelLoop> int8_panel_loop() { return HWY_DYNAMIC_DISPATCH(vnni_loop)(); }

}  // namespace glowplug::cpu
#endif
