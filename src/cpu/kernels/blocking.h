#pragma once

#include <optional>

#include "cpu/loops/amx.h"

// How a batch of products is cut into items of work, and which loop does them.
namespace glowplug::cpu {

// Fewer rows than this are a thin product, whose time goes to reading the right operand.
inline constexpr int64_t kLeastBlockRows = 2 * kTileRows;
// Weights up to this size stay in the second-level cache from one block to the next.
inline constexpr int64_t kStayingBytes = 160 << 10;

struct ProductSizes {
  int64_t batches;
  int64_t rows;
  int64_t columns;
  int64_t depth;  // in rows of the panels
  int64_t threads;
};

// An item is a block of rows by a band of columns, and it takes the depth a chunk at a time.
struct Blocking {
  int64_t block_rows;
  int64_t band_columns;
  int64_t chunk_depth;
  std::optional<AmxLoop> amx;  // none for the vector loop
};

// `has_whole_panels` is false if each item packs its own band.
Blocking vector_blocking(const ProductSizes& sizes, bool has_whole_panels, bool weights_stay);

// None if the vector loop would be the faster.
std::optional<Blocking> amx_blocking(const ProductSizes& sizes, const AmxLoop& loop);

// Cuts rows into blocks of about `most_rows`, and finer until the threads can share the items about evenly.
int64_t choose_block_rows(int64_t rows, int64_t most_rows, int64_t items_per_block, int64_t threads);

// Multiply-adds as passes over single elements, for Planner::threads_for.
inline double product_work(int64_t rows, int64_t columns, int64_t depth) {
  return static_cast<double>(rows + kTileRows) * static_cast<double>(columns) * static_cast<double>(depth + 1) / 4;
}

}  // namespace glowplug::cpu
