#pragma once

#include <optional>

#include "cpu/kernels/kernel.h"
#include "cpu/loops/panel.h"

namespace glowplug::cpu {

// Quantised weights that meet float activations, packed as they are.
struct CodedPanels {
  Coding coding;
  Panels panels;
};

// None unless the second operand of the Product is one matrix of dequantised constants.
std::optional<CodedPanels> pack_coded(const KernelSource& source);

}  // namespace glowplug::cpu
