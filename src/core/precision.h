#pragma once

#include <cstdint>

namespace glowplug {

// How an fp32 model may be computed, the most preferred last. kTf32 rounds only the operands of products, to 11
// significant bits.
enum class Precision : uint8_t { kFp32, kTf32, kBf16, kFp16 };

}  // namespace glowplug
