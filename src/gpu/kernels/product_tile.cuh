// The tiles of a product in shared memory: rows of 128 bytes along K, whose 16-byte chunks are swizzled by row.
#pragma once

#include "operand.cuh"

constexpr int kTileRowBytes = 128;
constexpr int kChunkBytes = 16;
constexpr int kChunksInRow = kTileRowBytes / kChunkBytes;
constexpr int kColumnGroup = 32;
constexpr int kBarrierBytes = 8;

DEVICE int chunk_offset(int row, int chunk) { return row * kTileRowBytes + (chunk ^ row % 8) * kChunkBytes; }

// The column that a row of B's tile holds. Tensor cores give a thread 2 columns of every 8; in this order those of
// four such blocks are 8 neighbours, which the epilogue stores at once. Packed weights come in the same order.
DEVICE int column_in_tile_row(int row) {
  return row / kColumnGroup * kColumnGroup + row % 8 / 2 * 8 + row % kColumnGroup / 8 * 2 + row % 2;
}

// Which tile of the result a number stands for. Neighbours share their rows of A, unless they are peers that share B.
template <class K, class Params>
DEVICE At tile_origin(const Params& p, Position turn) {
  const Position tile = in_turn(p.reporter, turn, K::tiles(p));
  const Position across = ceil_div<Position>(K::columns(p), K::kColumns);
  const Position down = ceil_div<Position>(K::rows(p), K::kRows);
  const Position band = tile / K::kPeersDown / across * K::kPeersDown + tile % K::kPeersDown;
  const Position column = tile / K::kPeersDown % across * K::kColumns;
  if constexpr (K::kBatched)
    return {band / down, band % down * K::kRows, column};
  else
    return {0, band * K::kRows, column};
}

// The steps along K, each one tile deep, that fall to one of `kParts` parts.
struct Stretch {
  int first;
  int count;
};
template <class K, class Params>
DEVICE int steps_along_depth(const Params& p) {
  return int(ceil_div<Position>(K::depth(p), kTileRowBytes / sizeof(typename K::Element)));
}
template <int kParts>
DEVICE Stretch stretch_of(int steps, int part) {
  const int first = steps * part / kParts;
  return {first, steps * (part + 1) / kParts - first};
}

// Packed weights are [batch][step along K][term][column], each column a swizzled tile row. Split ones have two terms.
template <class K, class Params>
DEVICE const char* packed_tile(const Params& p, At origin, int step, int term = 0) {
  const u64 columns = ceil_div<Position>(K::columns(p), kColumnGroup) * kColumnGroup;
  const u64 slab = (u64(origin.batch) * steps_along_depth<K>(p) + step) * K::kWeightTerms + term;
  return K::weights(p) + (slab * columns + origin.column) * K::kColumnBytes;
}

// Fills tiles from a strided operand. A thread keeps to one chunk of every few rows, and works their sites out once.
// Rows past the end repeat the last one, as their results are never stored; K is filled up with zeros.
template <class K, class Operand, int kRows, int kThreads, bool kColumnOrder>
class TileLoader {
 public:
  template <class Params>
  DEVICE TileLoader(const Params& p, int thread, Position batch, Position first, Position count) : thread_(thread) {
    UNROLL for (int i = 0; i < kTurns; ++i) {
      const int row = thread / kChunksInRow + i * kRowsAtOnce;
      const Position position = first + (kColumnOrder ? column_in_tile_row(row) : row);
      rows_[i] = Operand::row(p, At{batch, lesser(position, count - 1), 0});
    }
  }

  template <class Params>
  DEVICE void load(const Params& p, char* tile, int step) const {
    using Element = typename K::Element;
    constexpr int kInChunk = kChunkBytes / sizeof(Element);
    constexpr int kBytes = Operand::kVector * sizeof(Element);
    char* target = tile + chunk_offset(thread_ / kChunksInRow, thread_ % kChunksInRow);
    UNROLL for (int piece = 0; piece < kInChunk / Operand::kVector; ++piece) {
      const Position k = (Position(step) * kChunksInRow + thread_ % kChunksInRow) * kInChunk + piece * Operand::kVector;
      const auto tap = Operand::tap(p, k);
      UNROLL for (int i = 0; i < kTurns; ++i) {
        if (kRows % kRowsAtOnce != 0 && thread_ / kChunksInRow + i * kRowsAtOnce >= kRows) continue;
        const bool valid = (K::kWholeSteps || k < K::depth(p)) & is_inside<Operand>(p, rows_[i], tap);
        const Element* source = Operand::data(p) + (rows_[i].offset + tap.offset);
        char* place = target + i * kRowsAtOnce * kTileRowBytes + piece * kBytes;
        if constexpr (kBytes >= 4) {
          copy_async<kBytes>(shared_address(place), source, valid);
        } else {
          using Piece = Pack<Element, Operand::kVector>;
          *reinterpret_cast<Piece*>(place) = valid ? *reinterpret_cast<const Piece*>(source) : Piece{};
        }
      }
    }
  }

 private:
  static constexpr int kRowsAtOnce = kThreads / kChunksInRow;
  static constexpr int kTurns = ceil_div(kRows, kRowsAtOnce);
  static_assert(kRowsAtOnce % 8 == 0, "a thread's rows must share their swizzle");

  int thread_;
  Site<Operand::kSpatial> rows_[kTurns];
};
