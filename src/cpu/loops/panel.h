#pragma once

#include <algorithm>
#include <optional>
#include <span>

#include "core/dtype.h"
#include "cpu/loops/finish.h"

// The inner loop of every matrix product: some rows times a few panels of columns.
namespace glowplug::cpu {

// Adjacent elements in each row of the left operand.
struct Segment {
  int64_t offset = 0;  // in elements
  int64_t length = 0;
  int64_t list = 0;  // where its rows' offsets start, if PanelProduct::row_offsets is followed by further lists
};

// In rows of the panels, each of which takes `per_row` elements.
inline int64_t depth_of(std::span<const Segment> segments, int64_t per_row) {
  int64_t depth = 0;
  for (const Segment& segment : segments) depth += divide_up(segment.length, per_row);
  return depth;
}

// Columns of the right operand, PanelLoop::width to a panel. Its rows can be read up to a whole number of vectors.
struct Panels {
  Tile first;
  int64_t step = 0;  // in bytes

  Panels from(int64_t row, int64_t panel = 0) const { return {first.from(row, panel * step), step}; }
};

// Panels of small signed integers. Each lane holds a word of successive codes, the first lowest. After the words, each
// block of the depth has a row of scales, and then perhaps one of zeros.
struct Coding {
  int bits = 0;  // 4 or 8
  int64_t depth = 0;
  int64_t block = 0;
  bool has_zeros = false;

  int64_t in_word() const { return 32 / bits; }
};

// out[row][column] = finish(sum over k of left[row][k] * right[k][column]), where k runs through the segments.
struct PanelProduct {
  const std::byte* left = nullptr;
  std::span<const int64_t> row_offsets;  // in elements
  std::span<const Segment> segments;
  Panels right;
  int64_t columns = 0;
  Finish finish;
  Tile out;
  const std::byte* next = nullptr;   // if the panels come from afar, the one that the next product starts with
  std::byte* scratch = nullptr;      // for the loops that copy their operands
  bool streams = false;              // `out` and the last addend are too large to be in the cache
  const Coding* coding = nullptr;    // of `right`, for the loop that decodes it
  std::span<const std::byte> zeros;  // where the segments lie that add nothing

  template <class T>
  const T* start_of(const Segment& segment, int64_t row) const {
    return reinterpret_cast<const T*>(left) + (row_offsets.data()[segment.list + row] + segment.offset);
  }
};

using ProductLoop = void (*)(const PanelProduct& product);

struct PanelLoop {
  ProductLoop multiply;
  int64_t lanes;  // of a vector
  int64_t width;  // of a full panel
};

// Row counts that are a multiple of this run fastest.
inline constexpr int64_t kTileRows = 6;

// Whole panels on every instruction set, and enough columns for the elementwise loops to run at full speed.
inline constexpr int64_t kBandColumns = 64;

// For operands of a working type other than bool, of int16, or of int8 or bf16 if there is such a loop. For the last
// three, each lane of a panel holds a bundle from successive rows. A segment may end with part of a bundle.
PanelLoop panel_loop(DType type);
inline int64_t rows_in_lane(DType type) { return std::max(32 / bits_of(type), 1); }

std::optional<PanelLoop> bf16_panel_loop();

// None unless the processor has VNNI. That takes one operand unsigned, so the loop adds kByteBias to each left element.
std::optional<PanelLoop> vnni512_panel_loop();
std::optional<PanelLoop> vnni256_panel_loop();
inline std::optional<PanelLoop> int8_panel_loop() { return vnni512_panel_loop().or_else(vnni256_panel_loop); }
inline constexpr int32_t kByteBias = 128;

// The same without VNNI, which first adds two products in 16 bits. That is exact for right elements up to this
// magnitude.
std::optional<PanelLoop> small_byte512_panel_loop();
std::optional<PanelLoop> small_byte256_panel_loop();
inline std::optional<PanelLoop> small_byte_panel_loop() {
  return small_byte512_panel_loop().or_else(small_byte256_panel_loop);
}
inline constexpr int kLargestSmallByte = 64;

}  // namespace glowplug::cpu
