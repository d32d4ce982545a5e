#pragma once

#include <span>
#include <vector>

#include "cpu/loops/chain.h"
#include "cpu/tiles/index_space.h"
#include "ir/schedule.h"

// A region's steps, translated into instructions that each handle a whole tile.
namespace glowplug::cpu {

// A step whose value crosses to or from the code around the program, in the given type.
struct Port {
  int step = -1;
  DType dtype = DType::kFloat32;
};

// Which steps to run, and how their domain becomes rows and columns.
struct ProgramSource {
  std::span<const ir::Step> steps;
  int first_store = 0;  // earlier stores belong to another program
  Port given;
  Port wanted;
  Extents domain;
  Axes row_axes;
  Axes column_axes;
  ir::Combine combine = ir::Combine::kReplace;  // for stores with lookups
};

inline constexpr size_t kMostLinks = 16;

struct Instruction {
  enum class Kind : uint8_t {
    kGiven,
    kLiteral,
    kLoad,
    kIndex,   // the position that the track gives
    kApply,   // `loop` on the arguments
    kChain,   // each of `links` in turn, on the first argument and the next; it may also cast
    kSpread,  // repeats its argument's one column
    kLookup,  // (positions, indices) -> positions moved by the checked indices
    kFetch,   // (positions) -> the elements there
    kGather,  // (indices) -> the elements that one lookup finds, all at once
    kPut,     // (values, positions)
    kStore,
    kYield,  // hands over the wanted value
  };
  Kind kind = Kind::kGiven;
  DType dtype = DType::kFloat32;
  // A value that is the same in every row of a tile is kept as one row, and likewise for columns.
  bool by_row = false;
  bool by_column = false;
  std::vector<int> arguments;
  ElementLoop loop = nullptr;
  std::vector<LinkOp> links;
  int buffer = -1;
  int track = -1;
  int64_t offset = 0;
  // In elements. A fetch or put adds them to positions that are not by row, or not by column.
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  int64_t extent = 0;  // these two are of a lookup
  int64_t lookup_stride = 0;
  const ir::Step* step = nullptr;
  ir::Combine combine = ir::Combine::kReplace;  // of a put that does so itself

  int64_t bytes = 0;     // of an element in a tile
  int slot = -1;         // the scratch tile for the result
  int destination = -1;  // a store or yield whose memory takes the result directly
};

struct TileCode {
  IndexSpace rows;
  IndexSpace columns;
  std::vector<Instruction> instructions;
  int slots = 0;
};

// The strides of each step that has an access.
std::vector<Extents> access_strides(std::span<const ir::Step> steps, std::span<const int64_t> symbols);

// The code refers to literals and lookups in the steps, which must then outlive it.
TileCode translate(const ProgramSource& source, std::span<const int64_t> symbols);

// The last part of translate(): joins chains, and gives each value a place, so that few tiles are written.
void economise(TileCode& code);

}  // namespace glowplug::cpu
