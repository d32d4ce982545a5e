#pragma once

#include "onnx/lowering.h"

namespace glowplug::importer {

// The positions of the true elements of a vector. One segment packs them at the front of a buffer of full capacity and
// counts them; the next knows the count as a size.
Expr true_positions(Lowering& c, const Expr& mask);

}  // namespace glowplug::importer
