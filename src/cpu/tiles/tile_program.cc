#include "cpu/tiles/tile_program.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <string>
#include <utility>

#include "cpu/loops/elements.h"
#include "cpu/loops/gather.h"
#include "cpu/loops/scatter.h"
#include "ir/interpreter.h"

namespace glowplug::cpu {
namespace {

using Kind = Instruction::Kind;

// The odd size keeps the slots from competing for the same cache sets.
constexpr int64_t kSlotBytes = TileProgram::kTileElements * 8 + 5 * kCacheLine;
// A strided access touches a cache line for each column, and later rows should find those lines still there.
constexpr int64_t kStridedTileColumns = 64;

// Moves one element between a buffer and its form in a tile.
void read_element(DType type, const std::byte* buffer, int64_t position, std::byte* element) {
  if (type == DType::kString) {
    *reinterpret_cast<const std::string**>(element) = reinterpret_cast<const std::string*>(buffer) + position;
    return;
  }
  const int bits = bits_of(type);
  if (bits >= 8) {
    std::memcpy(element, buffer + position * (bits / 8), bits / 8);
  } else {
    *element = (buffer[position * bits / 8] >> (position * bits % 8)) & std::byte((1 << bits) - 1);
  }
}

void write_element(DType type, std::byte* buffer, int64_t position, const std::byte* element) {
  if (type == DType::kString) {
    reinterpret_cast<std::string*>(buffer)[position] = **reinterpret_cast<const std::string* const*>(element);
    return;
  }
  const int bits = bits_of(type);
  if (bits >= 8) {
    std::memcpy(buffer + position * (bits / 8), element, bits / 8);
  } else {
    std::byte& byte = buffer[position * bits / 8];
    const int64_t shift = position * bits % 8;
    byte = (byte & ~std::byte(((1 << bits) - 1) << shift)) | (*element << shift);
  }
}

template <int64_t kBytes, bool kPuts>
void copy_listed(std::byte* buffer, const int64_t* positions, std::byte* elements, int64_t count) {
#pragma GCC unroll 4
  for (int64_t index = 0; index < count; ++index) {
    std::byte* stored = buffer + positions[index] * kBytes;
    std::byte* element = elements + index * kBytes;
    std::memcpy(kPuts ? stored : element, kPuts ? element : stored, kBytes);
  }
}

template <bool kPuts>
void copy_listed(std::byte* buffer, const int64_t* positions, std::byte* elements, int64_t count, int64_t bytes) {
  switch (bytes) {
    case 1: return copy_listed<1, kPuts>(buffer, positions, elements, count);
    case 2: return copy_listed<2, kPuts>(buffer, positions, elements, count);
    case 4: return copy_listed<4, kPuts>(buffer, positions, elements, count);
    default: return copy_listed<8, kPuts>(buffer, positions, elements, count);
  }
}

int64_t position_of(const TileCode& code, const Instruction& access, const Block& block) {
  return access.offset + code.rows.offset(block.row, access.track) + code.columns.offset(block.column, access.track);
}

Grid grid_of(const TileCode& code, const Worker& worker, const Instruction& access, const Block& block) {
  return {worker.buffers[access.buffer] + position_of(code, access, block) * access.bytes,
          access.row_stride * access.bytes, access.column_stride * access.bytes};
}

}  // namespace

// The instructions at work on one tile, which lies within one run of rows and one of columns.
class TileProgram::TileRun {
 public:
  TileRun(const TileProgram& program, const Worker& worker, const Block& tile, Tile port)
      : code_(program.code_),
        worker_(worker),
        tile_(tile),
        port_(port),
        values_(reinterpret_cast<Tile*>(worker.scratch + program.values_offset_)),
        slots_(worker.scratch + program.slots_offset_) {}

  void run() {
    Tile* value = values_;
    for (const Instruction& instruction : code_.instructions) *value++ = execute(instruction);
  }

 private:
  int64_t rows_of(const Instruction& value) const { return value.by_row ? tile_.rows : 1; }
  int64_t columns_of(const Instruction& value) const { return value.by_column ? tile_.columns : 1; }

  Grid value_grid(int index) const {
    const Instruction& value = code_.instructions[index];
    return {values_[index].data, values_[index].pitch, value.by_column ? value.bytes : 0};
  }

  Grid target_of(const Instruction& store) const {
    return store.kind == Kind::kYield ? Grid{port_.data, port_.pitch, store.bytes}
                                      : grid_of(code_, worker_, store, tile_);
  }

  Tile room_for(const Instruction& value) const {
    if (value.destination >= 0) {
      const Grid target = target_of(code_.instructions[value.destination]);
      return {target.data, target.row_stride};
    }
    return {slots_ + value.slot * kSlotBytes, value.by_row ? columns_of(value) * value.bytes : 0};
  }

  Tile copied(const Grid& from, const Instruction& value) const {
    const Tile out = room_for(value);
    copy_grid(from, {out.data, out.pitch, value.bytes}, rows_of(value), columns_of(value), value.bytes);
    return out;
  }

  Tile execute(const Instruction& instruction) const {
    switch (instruction.kind) {
      case Kind::kGiven: return port_;
      case Kind::kLiteral: return literal(instruction);
      case Kind::kLoad: return load(instruction);
      case Kind::kIndex: return index(instruction);
      case Kind::kApply:
      case Kind::kChain: return apply(instruction);
      case Kind::kSpread: return copied(value_grid(instruction.arguments[0]), instruction);
      case Kind::kLookup: return lookup(instruction);
      case Kind::kFetch: return fetch(instruction);
      case Kind::kGather: return gather(instruction);
      case Kind::kPut: put(instruction); break;
      case Kind::kStore:
      case Kind::kYield: store(instruction); break;
    }
    return {};
  }

  Tile literal(const Instruction& literal) const {
    if (literal.dtype == DType::kFloat32) return {static_cast<std::byte*>(literal.step->literal.data())};
    const Tile out = room_for(literal);
    read_element(literal.dtype, static_cast<const std::byte*>(literal.step->literal.data()), 0, out.data);
    return out;
  }

  Tile load(const Instruction& load) const {
    const Grid from = grid_of(code_, worker_, load, tile_);
    return load.by_column && load.column_stride != 1 ? copied(from, load) : Tile{from.data, from.row_stride};
  }

  Tile index(const Instruction& index) const {
    const Tile out = room_for(index);
    const int64_t start = position_of(code_, index, tile_);
    const int64_t columns = columns_of(index);
    const int64_t step = index.column_stride;
    for (int64_t row = 0; row < rows_of(index); ++row) {
      const int64_t first = start + row * index.row_stride;
      for (int64_t column = 0; column < columns; ++column) out.row<int64_t>(row)[column] = first + column * step;
    }
    return out;
  }

  Tile apply(const Instruction& apply) const {
    const Tile out = room_for(apply);
    int64_t rows = rows_of(apply);
    int64_t columns = columns_of(apply);
    // Rows that follow on in every operand make one long row, which has fewer partial vectors.
    bool one_row = out.pitch == columns * apply.bytes;
    for (const int argument : apply.arguments) {
      const Instruction& operand = code_.instructions[argument];
      one_row &=
          operand.by_column == apply.by_column ? values_[argument].pitch == columns * operand.bytes : !operand.by_row;
    }
    if (one_row) columns *= std::exchange(rows, 1);
    if (apply.kind == Kind::kChain) {
      run_links(apply, out, rows, columns);
    } else {
      std::array<Tile, 3> operands;
      std::ranges::transform(apply.arguments, operands.begin(), [&](int argument) { return values_[argument]; });
      apply.loop(operands.data(), out, rows, columns);
    }
    return out;
  }

  void run_links(const Instruction& chain, Tile out, int64_t rows, int64_t columns) const {
    std::array<Link, kMostLinks> links;
    auto operand = chain.arguments.begin();
    for (size_t index = 0; index < chain.links.size(); ++index) {
      links[index].op = chain.links[index];
      if (has_operand(links[index].op)) ++operand;
      links[index].operand = values_[*operand];
      links[index].repeated = code_.instructions[*operand].by_column != chain.by_column;
    }
    run_chain(values_[chain.arguments[0]], std::span(links).first(chain.links.size()), out, rows, columns,
              {code_.instructions[chain.arguments[0]].dtype, chain.dtype});
  }

  Tile gather(const Instruction& gather) const {
    const Tile out = room_for(gather);
    const Instruction& source = code_.instructions[gather.arguments[0]];
    const Grid table = grid_of(code_, worker_, gather, tile_);
    for (int64_t row = 0; row < rows_of(gather); ++row) {
      const Tile indices = values_[gather.arguments[0]].from(row);
      if (gather_row({table.data + row * table.row_stride, indices.data, source.bytes, gather.extent,
                      gather.lookup_stride, gather.column_stride, out.from(row).data, tile_.columns})) {
        continue;
      }
      for (int64_t at = 0; at < tile_.columns; ++at) {
        check_index(gather, source.dtype == DType::kInt32 ? indices.row<int32_t>(0)[at] : indices.row<int64_t>(0)[at]);
      }
    }
    return out;
  }

  static void check_index(const Instruction& lookup, int64_t index) {
    if (index < -lookup.extent || index >= lookup.extent) {
      ir::fail_index_out_of_range(*lookup.step->node, index, lookup.extent);
    }
  }

  Tile lookup(const Instruction& lookup) const {
    const Tile out = room_for(lookup);
    const int64_t columns = columns_of(lookup);
    const int64_t extent = lookup.extent;
    const int64_t stride = lookup.lookup_stride;
    for (int64_t row = 0; row < rows_of(lookup); ++row) {
      const int64_t* positions = values_[lookup.arguments[0]].row<int64_t>(row);
      const int64_t* indices = values_[lookup.arguments[1]].row<int64_t>(row);
      for (int64_t column = 0; column < columns; ++column) {
        const int64_t index = indices[column];
        check_index(lookup, index);
        out.row<int64_t>(row)[column] = positions[column] + (index < 0 ? index + extent : index) * stride;
      }
    }
    return out;
  }

  int64_t row_shift(const Instruction& access, int positions) const {
    return code_.instructions[positions].by_row ? 0 : access.row_stride;
  }

  // Moves `elements` from their positions in the buffer, or to them.
  template <bool kPuts>
  void move(const Instruction& access, int positions, Tile elements, int64_t rows, int64_t columns) const {
    const bool listed = code_.instructions[positions].by_column;
    const bool is_plain = access.dtype != DType::kString && !is_sub_byte(access.dtype);
    std::byte* buffer = worker_.buffers[access.buffer];
    const int64_t bytes = access.bytes;
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t* at = values_[positions].row<int64_t>(row);
      const int64_t shift = row * row_shift(access, positions);
      auto* element = elements.row<std::byte>(row);
      if (!is_plain) {
        for (int64_t column = 0; column < columns; ++column, element += bytes) {
          const int64_t position = shift + (listed ? at[column] : *at + column * access.column_stride);
          kPuts ? write_element(access.dtype, buffer, position, element)
                : read_element(access.dtype, buffer, position, element);
        }
      } else if (listed) {
        copy_listed<kPuts>(buffer + shift * bytes, at, element, columns, bytes);
      } else {
        Grid from{buffer + (*at + shift) * bytes, 0, access.column_stride * bytes};
        Grid to{element, 0, bytes};
        if (kPuts) std::swap(from, to);
        if (access.column_stride == 1) {
          std::memcpy(to.data, from.data, columns * bytes);
        } else {
          copy_grid(from, to, 1, columns, bytes);
        }
      }
    }
  }

  Tile fetch(const Instruction& fetch) const {
    const Tile out = room_for(fetch);
    move<false>(fetch, fetch.arguments[0], out, rows_of(fetch), columns_of(fetch));
    return out;
  }

  void put(const Instruction& put) const {
    std::byte* buffer = worker_.buffers[put.buffer];
    if (put.combine != ir::Combine::kReplace) {
      for (int64_t row = 0; row < tile_.rows; ++row) {
        combine_at(put.dtype, put.combine, buffer + row * row_shift(put, put.arguments[1]) * put.bytes,
                   values_[put.arguments[1]].row<int64_t>(row), values_[put.arguments[0]].from(row).data,
                   tile_.columns);
      }
      return;
    }
    move<true>(put, put.arguments[1], values_[put.arguments[0]], tile_.rows, tile_.columns);
  }

  void store(const Instruction& store) const {
    const Grid from = value_grid(store.arguments[0]);
    const Grid to = target_of(store);
    if (from.data != to.data) copy_grid(from, to, tile_.rows, tile_.columns, store.bytes);
  }

  const TileCode& code_;
  const Worker& worker_;
  Block tile_;
  Tile port_;
  Tile* values_;  // by instruction
  std::byte* slots_;
};

TileProgram::TileProgram(const ProgramSource& source, Planner& planner)
    : code_(translate(source, planner.symbols())),
      tile_rows_(kTileElements),
      tile_columns_(kTileElements),
      values_offset_(planner.reserve_for_worker(std::ssize(code_.instructions) * static_cast<int64_t>(sizeof(Tile)))),
      slots_offset_(planner.reserve_for_worker(code_.slots * kSlotBytes)) {
  const std::vector<Instruction>& code = code_.instructions;
  int stores = 0;
  for (const Instruction& instruction : code) {
    const Kind kind = instruction.kind;
    if (kind == Kind::kStore || kind == Kind::kPut) ++stores;
    if (kind == Kind::kGiven || kind == Kind::kYield) port_bytes_ = instruction.bytes;
    if ((kind == Kind::kLoad || kind == Kind::kStore) && std::abs(instruction.column_stride) > 1 &&
        instruction.row_stride == 1) {
      tile_columns_ =
          std::min(tile_columns_, std::max(kStridedTileColumns, kTileElements / code_.rows.run_length() /
                                                                    kStridedTileColumns * kStridedTileColumns));
    }
    // Updates that may reach the same element are combined one after another.
    if (kind == Kind::kPut && source.combine != instruction.combine) {
      tile_rows_ = 1;
      if (code[instruction.arguments[1]].by_column || instruction.column_stride == 0) tile_columns_ = 1;
    }
  }
  only_loads_ = code.size() == 2 && code[0].kind == Kind::kLoad && code[1].kind == Kind::kYield;
  stores_over_given_ = stores == 1 && code.back().kind == Kind::kStore && code.back().dtype == source.given.dtype;
}

double TileProgram::work() const {
  constexpr int64_t kPassesOfAGather = 4;  // it takes its elements one at a time
  const int64_t gathers = std::ranges::count(code_.instructions, Kind::kGather, &Instruction::kind);
  const int64_t passes = std::ssize(code_.instructions) + (kPassesOfAGather - 1) * gathers;
  return static_cast<double>(rows() * columns()) * static_cast<double>(passes);
}

void TileProgram::run(const Worker& worker, const Block& block, Tile port) const {
  const int64_t widest = std::min({tile_columns_, block.columns, code_.columns.run_length()});
  if (widest == 0) return;
  const int64_t tallest = std::min(tile_rows_, kTileElements / widest);
  Block tile;
  for (int64_t row = 0; row < block.rows; row += tile.rows) {
    tile.row = block.row + row;
    tile.rows = std::min({tallest, block.rows - row, code_.rows.left_in_run(tile.row)});
    for (int64_t column = 0; column < block.columns; column += tile.columns) {
      tile.column = block.column + column;
      tile.columns = std::min({widest, block.columns - column, code_.columns.left_in_run(tile.column)});
      TileRun(*this, worker, tile, port.from(row, column * port_bytes_)).run();
    }
  }
}

std::optional<Tile> TileProgram::in_place(const Worker& worker, const Instruction& access, const Block& block) const {
  if (access.column_stride != 1 || block.rows > code_.rows.left_in_run(block.row) ||
      block.columns > code_.columns.left_in_run(block.column)) {
    return std::nullopt;
  }
  const Grid grid = grid_of(code_, worker, access, block);
  return Tile{grid.data, grid.row_stride};
}

Tile TileProgram::evaluate(const Worker& worker, const Block& block, Tile room) const {
  if (only_loads_) {
    if (const auto loaded = in_place(worker, code_.instructions.front(), block)) return *loaded;
  }
  run(worker, block, room);
  return room;
}

Tile TileProgram::home_of_given(const Worker& worker, const Block& block, Tile room) const {
  return stores_over_given_ ? in_place(worker, code_.instructions.back(), block).value_or(room) : room;
}

}  // namespace glowplug::cpu
