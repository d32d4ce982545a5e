#include "cpu/kernels/blocking.h"

#include <unistd.h>

#include <algorithm>

namespace glowplug::cpu {
namespace {

// A chunk of a panel, and the next as it arrives, stay in the second-level cache. Narrow panels go twice as deep.
constexpr int64_t kChunkDepth = 512;
// Enough rows to hide the time that weights take to come from memory, and few enough for their sums to stay close.
constexpr int64_t kMostBlockRows = 44 * kTileRows;
// Where the weights stay, blocks have whole rows, which stream well, and so few that their sums stay in the first
// level.
constexpr int64_t kWholeRowsElements = 6144;
constexpr int64_t kWidestBand = 1024;

// The copy of the left operand and the sums share the second-level cache with the weights that pass through.
constexpr int64_t kAmxLeftBytes = 768 << 10;
constexpr int64_t kAmxSums = 48 << 10;
constexpr int64_t kAmxMostRows = 128;
// The unit lowers the core's clock for a while, so a small gain is a loss.
constexpr double kAmxMostShare = 0.88;

// Each panel reads the block's rows again, so they too must stay in the second-level cache.
int64_t rows_that_stay(int64_t chunk_depth) {
  static const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE) * 3 / 8;
  return std::clamp(bytes / (std::max<int64_t>(chunk_depth, 1) * kFloatBytes), 4 * kLeastBlockRows, kMostBlockRows);
}

// Measured, in the time of one multiply-add of two vectors, for one row of the panels.
double amx_cost(const AmxLoop& loop, int64_t rows, int64_t columns, int64_t depth) {
  const bool splits = loop.terms > 1;
  const double per_product = splits ? 1 / 38.0 : 1 / 140.0;
  const double per_left = splits ? 0.8 : 0.5;
  const double per_right = splits ? 0.7 : 0.25;
  const double per_result = 0.2;
  const double per_call = 1500;
  const auto tall = static_cast<double>(round_up(rows, kAmxSide / 2));
  const auto wide = static_cast<double>(round_up(columns, kAmxSide));
  const auto deep = static_cast<double>(round_up(depth, loop.step_depth));
  return deep * (tall * wide * per_product + tall * per_left + wide * per_right) + tall * wide * per_result + per_call;
}

double vector_cost(const ProductSizes& sizes) {
  constexpr int64_t kLanes = 16;
  constexpr double kShareOfPeak = 0.85;
  return static_cast<double>(sizes.batches * sizes.rows * divide_up(sizes.columns, kLanes)) *
         static_cast<double>(sizes.depth) / static_cast<double>(sizes.threads) / kShareOfPeak;
}

}  // namespace

int64_t choose_block_rows(int64_t rows, int64_t most_rows, int64_t items_per_block, int64_t threads) {
  for (int64_t blocks = divide_up(std::max<int64_t>(rows, 1), most_rows);; ++blocks) {
    const int64_t block_rows = round_up(divide_up(std::max<int64_t>(rows, 1), blocks), kTileRows);
    const int64_t items = divide_up(rows, block_rows) * items_per_block;
    if (round_up(items, threads) * 9 <= items * 10 || block_rows <= kLeastBlockRows) return block_rows;
  }
}

Blocking vector_blocking(const ProductSizes& sizes, bool has_whole_panels, bool weights_stay) {
  const auto& [batches, rows, _, depth, threads] = sizes;
  const int64_t columns = std::max<int64_t>(sizes.columns, 1);
  const bool whole_rows = weights_stay && rows >= threads * 2 * kLeastBlockRows;
  // With few rows, a narrow band is too little work for an item.
  const int64_t widest = !has_whole_panels || rows > kLeastBlockRows
                             ? kBandColumns
                             : round_up(even_part(divide_up(columns, threads), kWidestBand), kBandColumns);
  const int64_t band_columns = whole_rows ? columns : std::min(columns, widest);
  const bool goes_deep = has_whole_panels && panel_loop(DType::kFloat32).width < kBandColumns;
  const int64_t chunk_depth = even_part(depth, goes_deep ? 2 * kChunkDepth : kChunkDepth);
  int64_t most_rows = has_whole_panels ? rows_that_stay(chunk_depth) : kMostBlockRows;
  if (whole_rows) most_rows = std::clamp(kWholeRowsElements / columns, 2 * kLeastBlockRows, most_rows);
  return {choose_block_rows(rows, most_rows, batches * divide_up(columns, band_columns), threads), band_columns,
          chunk_depth};
}

std::optional<Blocking> amx_blocking(const ProductSizes& sizes, const AmxLoop& loop) {
  const auto& [batches, rows, columns, depth, threads] = sizes;
  if (rows == 0 || columns == 0 || depth == 0) return std::nullopt;
  std::optional<Blocking> best;
  double least = vector_cost(sizes) * kAmxMostShare;
  for (int64_t most_rows = kAmxSide; most_rows <= kAmxMostRows; most_rows += kAmxSide) {
    const int64_t block_rows = std::min(rows, round_up(even_part(rows, most_rows), kAmxSide / 2));
    const int64_t deepest = kAmxLeftBytes / loop.left_bytes(block_rows, loop.step_depth) * loop.step_depth;
    const int64_t chunk_depth = round_up(even_part(depth, deepest), loop.step_depth);
    for (int64_t widest = kBandColumns; widest * block_rows <= kAmxSums; widest += kBandColumns) {
      const int64_t band_columns = std::min(columns, round_up(even_part(columns, widest), kBandColumns));
      const int64_t items = batches * divide_up(rows, block_rows) * divide_up(columns, band_columns);
      const double cost = static_cast<double>(divide_up(items, threads) * divide_up(depth, chunk_depth)) *
                          amx_cost(loop, block_rows, band_columns, chunk_depth);
      if (cost < least) {
        least = cost;
        best = {block_rows, band_columns, chunk_depth, loop};
      }
      if (widest >= columns) break;
    }
  }
  return best;
}

}  // namespace glowplug::cpu
