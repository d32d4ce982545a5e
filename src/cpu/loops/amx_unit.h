#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

// The instructions of Intel's matrix unit. GCC's own wrappers do not tell the compiler which memory they touch.
// A register has 16 rows of 64 bytes, and here they always lie one after another in memory.
namespace glowplug::cpu::amx {

inline constexpr int kRows = 16;
inline constexpr int64_t kRowBytes = 64;
inline constexpr int64_t kRegisterBytes = kRows * kRowBytes;

bool is_usable();

// Sets the registers up for this thread, and frees them so that the system need not save them.
class Registers {
 public:
  Registers() { asm volatile("ldtilecfg %0" : : "m"(kShapes)); }
  Registers(const Registers&) = delete;
  Registers& operator=(const Registers&) = delete;
  ~Registers() { asm volatile("tilerelease"); }

 private:
  struct Shapes {
    std::array<uint8_t, 16> palette;
    std::array<uint16_t, 16> row_bytes;
    std::array<uint8_t, 16> rows;
  };
  static constexpr Shapes kShapes{{1}, {64, 64, 64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16, 16, 16}};
};

template <int kTo>
[[gnu::always_inline]] inline void zero() {
  asm volatile("tilezero %%tmm%c0" : : "n"(kTo));
}

template <int kTo>
[[gnu::always_inline]] inline void load(const std::byte* from) {
  asm volatile("tileloadd (%0,%1), %%tmm%c2" : : "r"(from), "r"(kRowBytes), "n"(kTo) : "memory");
}

// For data that should not push other lines out of the first-level cache.
template <int kTo>
[[gnu::always_inline]] inline void stream(const std::byte* from) {
  asm volatile("tileloaddt1 (%0,%1), %%tmm%c2" : : "r"(from), "r"(kRowBytes), "n"(kTo) : "memory");
}

template <int kFrom>
[[gnu::always_inline]] inline void store(std::byte* to) {
  asm volatile("tilestored %%tmm%c2, (%0,%1)" : : "r"(to), "r"(kRowBytes), "n"(kFrom) : "memory");
}

// On pairs of bf16, or on fours of unsigned by signed bytes.
template <bool kOnBytes, int kSums, int kLeft, int kRight>
[[gnu::always_inline]] inline void multiply_add() {
  if constexpr (kOnBytes) {
    asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "n"(kSums), "n"(kLeft), "n"(kRight));
  } else {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "n"(kSums), "n"(kLeft), "n"(kRight));
  }
}

}  // namespace glowplug::cpu::amx
