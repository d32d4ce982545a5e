#pragma once

#include <cstdint>

// int64 arithmetic that is defined for all operands: it wraps, and division by zero gives zero.
namespace glowplug::wrapping {

inline int64_t add(int64_t a, int64_t b) { return static_cast<int64_t>(static_cast<uint64_t>(a) + b); }
inline int64_t sub(int64_t a, int64_t b) { return static_cast<int64_t>(static_cast<uint64_t>(a) - b); }
inline int64_t mul(int64_t a, int64_t b) { return static_cast<int64_t>(static_cast<uint64_t>(a) * b); }

// These truncate, as C does.
inline int64_t div(int64_t a, int64_t b) {
  if (b == 0) return 0;
  return b == -1 ? sub(0, a) : a / b;
}
inline int64_t rem(int64_t a, int64_t b) { return b == 0 || b == -1 ? 0 : a % b; }

// These round down, as Python does.
inline int64_t floor_div(int64_t a, int64_t b) { return div(a, b) - (rem(a, b) != 0 && (a < 0) != (b < 0) ? 1 : 0); }
inline int64_t mod(int64_t a, int64_t b) { return b == 0 ? 0 : sub(a, mul(floor_div(a, b), b)); }

}  // namespace glowplug::wrapping
