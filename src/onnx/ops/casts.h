#pragma once

#include "onnx/lowering.h"

namespace glowplug::importer {

// A cast that heeds the node's attributes saturate and round_mode.
Expr convert(const Lowering& c, const Expr& x, DType dtype);

}  // namespace glowplug::importer
