#pragma once

#include <memory>

#include "session/plan.h"

namespace glowplug::session {

// Compiles the next step from `stage`, for calls like the one whose values are in `frame`.
std::shared_ptr<const Variant> compile_variant(Plan& plan, const Stage& stage, Frame& frame, Devices& devices);

}  // namespace glowplug::session
