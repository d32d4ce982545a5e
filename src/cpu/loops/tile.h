#pragma once

#include <cstddef>
#include <cstdint>

namespace glowplug::cpu {

// Rows of adjacent elements. The rows lie `pitch` bytes apart; a pitch of 0 repeats one row.
struct Tile {
  std::byte* data = nullptr;
  int64_t pitch = 0;

  template <class T>
  T* row(int64_t index) const {
    return reinterpret_cast<T*>(data + index * pitch);
  }
  Tile from(int64_t row, int64_t column_bytes = 0) const { return {data + row * pitch + column_bytes, pitch}; }
};

// Elements at any strides, in bytes, and at any alignment.
struct Grid {
  std::byte* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
};

// One operation on tiles. `out` may be one of the operands if their elements have one size.
using ElementLoop = void (*)(const Tile* operands, Tile out, int64_t rows, int64_t columns);

inline constexpr int64_t kCacheLine = 64;

constexpr int64_t divide_up(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }
constexpr int64_t round_up(int64_t value, int64_t multiple) { return divide_up(value, multiple) * multiple; }

// An odd number of cache lines, so that rows this far apart fall in different sets.
constexpr int64_t odd_pitch(int64_t bytes) { return round_up(bytes, kCacheLine) | kCacheLine; }

// The size of the most even parts, none over `limit`, that make up `total`.
constexpr int64_t even_part(int64_t total, int64_t limit) {
  return total <= limit ? (total > 0 ? total : 1) : divide_up(total, divide_up(total, limit));
}

}  // namespace glowplug::cpu
