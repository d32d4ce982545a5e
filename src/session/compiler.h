#pragma once

#include <memory>

#include "session/plan.h"

namespace glowplug::session {

// Compiles the next step from `stage`, for calls like the one whose values are in `frame`. If `wide`, nothing is
// narrowed to fp16.
std::shared_ptr<const Variant> compile_variant(Plan& plan, const Stage& stage, Frame& frame, Devices& devices,
                                               bool wide);

}  // namespace glowplug::session
