#pragma once

#include <span>
#include <string_view>

#include "onnx/expr.h"

namespace glowplug::importer {

// For operators that name an activation in an attribute. It takes the parameters that it needs from the front of the
// lists, which may be one and the same, and has ONNX's defaults where they run out.
Expr activate(std::string_view name, const Expr& x, std::span<const double>& alphas, std::span<const double>& betas);

}  // namespace glowplug::importer
