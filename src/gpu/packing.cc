#include "gpu/packing.h"

#include <array>
#include <cstring>

#include "core/hash.h"
#include "core/narrow_float.h"
#include "gpu/coded_packing.h"
#include "gpu/codegen/product_tactic.h"
#include "ir/interpreter.h"

namespace glowplug::gpu {
namespace {

using Form = WeightRecipe::Form;
constexpr int64_t kZero = INT64_MIN;  // in place of an offset

int64_t count_of(const WeightRecipe::Axes& axes) {
  int64_t count = 1;
  for (const WeightRecipe::Axis& axis : axes) count *= axis.size;
  return count;
}

int64_t round_up(int64_t value, int64_t multiple) { return (value + multiple - 1) / multiple * multiple; }

// The offset of each position, filled up with zeros to a multiple.
std::vector<int64_t> offsets_of(const WeightRecipe::Axes& axes, int64_t multiple = 1) {
  std::vector<int64_t> offsets = {0};
  for (const WeightRecipe::Axis& axis : axes) {
    std::vector<int64_t> inner;
    for (const int64_t outer : offsets) {
      for (int64_t i = 0; i < axis.size; ++i)
        inner.push_back(outer == kZero || i >= axis.stored ? kZero : outer + i * axis.stride);
    }
    offsets = std::move(inner);
  }
  offsets.resize(round_up(std::ssize(offsets), multiple), kZero);
  return offsets;
}

int64_t elements_in_tile_row(const WeightRecipe& recipe) {
  return kTileRowBytes / static_cast<int64_t>(bytes_of(recipe.dtype));
}

bool is_tiled(const WeightRecipe& recipe) { return recipe.form != Form::kAsStored && recipe.form != Form::kMatrix; }
int terms_of(const WeightRecipe& recipe) { return recipe.form == Form::kSplitTiles ? 2 : 1; }

// The largest floats are cut short, as rounding would make them infinite.
uint32_t nearest_tf32(uint32_t bits) {
  if ((bits & 0x7fffffff) > 0x7f800000) return 0x7fc00000;
  return (bits + ((bits & 0x7fffffff) < 0x7f7ff000 ? 0x1000 : 0)) & 0xffffe000;
}

// Tensor cores give a thread one word of every four. In this order its words among 16 are neighbours.
std::vector<int64_t> in_fragment_order(const std::vector<int64_t>& offsets, size_t in_word) {
  std::vector<int64_t> ordered(offsets.size());
  for (size_t i = 0; i < offsets.size(); ++i) {
    const size_t word = i / in_word;
    ordered[i] = offsets[(word / 16 * 16 + word % 4 * 4 + word % 16 / 4) * in_word + i % in_word];
  }
  return ordered;
}

std::vector<int64_t> tile_columns(const WeightRecipe::Axes& columns) {
  return in_fragment_order(offsets_of(columns, kColumnGroup), 2);
}

std::vector<int64_t> tile_depth(const WeightRecipe& recipe, const WeightRecipe::Axes& depth) {
  const std::vector<int64_t> offsets = offsets_of(depth, elements_in_tile_row(recipe));
  return recipe.form == Form::kDirectTiles ? in_fragment_order(offsets, std::max<size_t>(4 / bytes_of(recipe.dtype), 1))
                                           : offsets;
}

int64_t packed_elements(const WeightRecipe& recipe) {
  switch (recipe.form) {
    case Form::kAsStored: return element_count(recipe.constant->shape).constant();
    case Form::kMatrix: return count_of(recipe.depth) * count_of(recipe.columns);
    case Form::kTiles:
    case Form::kDirectTiles:
    case Form::kSplitTiles:
      return terms_of(recipe) * count_of(recipe.batch) *
             round_up(count_of(recipe.depth), elements_in_tile_row(recipe)) *
             round_up(count_of(recipe.columns), kColumnGroup);
  }
  return 0;
}

// Moves elements as words of their size. Where `To` is narrower than `From`, they go from fp32 to fp16 or bf16.
template <class From, class To>
class Packer {
 public:
  Packer(const WeightRecipe& recipe, const Tensor& source)
      : recipe_(recipe),
        source_(static_cast<const char*>(source.data())),
        result_{Tensor(recipe.dtype, {packed_elements(recipe)})} {}

  PackedWeights run() && {
    To* next = static_cast<To*>(result_.data.data());
    if (is_tiled(recipe_)) {
      write_tiles(next);
    } else if (recipe_.form == Form::kAsStored) {
      for (int64_t i = 0, count = result_.data.size(); i < count; ++i) next[i] = convert(read(i, 0));
    } else {
      const std::vector<int64_t> columns = offsets_of(recipe_.columns);
      for (const int64_t k : offsets_of(recipe_.depth)) {
        for (const int64_t column : columns) *next++ = convert(read(k, column));
      }
    }
    result_.overflowed = overflows_ != 0;
    return std::move(result_);
  }

 private:
  From read(int64_t first, int64_t second) const {
    From value = 0;
    if (first != kZero && second != kZero)
      std::memcpy(&value, source_ + (recipe_.offset + first + second) * sizeof(From), sizeof value);
    return value;
  }

  To convert(From value) {
    if constexpr (sizeof(To) == sizeof(float)) {
      return recipe_.rounds_to_tf32 ? nearest_tf32(value) : value;
    } else if constexpr (sizeof(From) == sizeof(To)) {
      return value;
    } else {
      if (recipe_.dtype == DType::kBfloat16) return to_bf16(std::bit_cast<float>(value));
      constexpr uint32_t kRoundsToInfinity = std::bit_cast<uint32_t>(65520.0F);
      constexpr uint32_t kInfinity = 0x7f800000;
      overflows_ |= static_cast<uint32_t>((value & 0x7fffffff) - kRoundsToInfinity < kInfinity - kRoundsToInfinity);
      return to_fp16(std::bit_cast<float>(value));
    }
  }

  // Rounds the slab that ends at `low`, writes the remainders from there on, and gives their end.
  static uint32_t* split(uint32_t* slab, uint32_t* low) {
    for (uint32_t& bits : std::span(slab, low)) {
      const auto value = std::bit_cast<float>(bits);
      bits = nearest_tf32(bits);
      *low++ = nearest_tf32(std::bit_cast<uint32_t>(value - std::bit_cast<float>(bits)));
    }
    return low;
  }

  // The order and the swizzle are those of kernels/product_tile.cuh.
  void write_tiles(To* next) {
    constexpr size_t kInRow = kTileRowBytes / sizeof(To);
    constexpr size_t kInChunk = kChunkBytes / sizeof(To);
    const std::vector<int64_t> columns = tile_columns(recipe_.columns);
    const std::vector<int64_t> depth = tile_depth(recipe_, recipe_.depth);
    for (const int64_t batch : offsets_of(recipe_.batch)) {
      for (size_t first = 0; first < depth.size(); first += kInRow) {
        for (size_t row = 0; row < columns.size(); ++row, next += kInRow) {
          const int64_t column = columns[row];
          std::array<From, kInRow> values;
          for (size_t k = 0; k < kInRow; ++k)
            values[k ^ (row % 8 * kInChunk)] = read(column == kZero ? kZero : batch + column, depth[first + k]);
          for (size_t k = 0; k < kInRow; ++k) next[k] = convert(values[k]);
        }
        if constexpr (sizeof(To) == sizeof(float)) {
          if (terms_of(recipe_) == 2) next = split(next - columns.size() * kInRow, next);
        }
      }
    }
  }

  const WeightRecipe& recipe_;
  const char* source_;
  PackedWeights result_;
  uint32_t overflows_ = 0;
};

}  // namespace

size_t device_bytes(const WeightRecipe& recipe) {
  const size_t bytes = bytes_of(recipe.dtype, packed_elements(recipe));
  if (!is_tiled(recipe)) return bytes;
  return (bytes / kTileRowBytes + kWidestTile) * (recipe.coding ? recipe.coding->column_bytes() : kTileRowBytes);
}

uint64_t key_of(const WeightRecipe& recipe) {
  const std::array<int64_t, 5> header = {static_cast<int64_t>(recipe.form), static_cast<int64_t>(recipe.dtype),
                                         recipe.offset, static_cast<int64_t>(recipe.rounds_to_tf32),
                                         recipe.coding ? 1 : 0};
  uint64_t key = hash_bytes(header.data(), sizeof header, recipe.constant->fingerprint);
  for (const WeightRecipe::Axes* axes : {&recipe.batch, &recipe.columns, &recipe.depth}) {
    key = hash_bytes(axes->data(), axes->size() * sizeof(WeightRecipe::Axis), key);
  }
  return key;
}

PackedWeights pack(const WeightRecipe& recipe) {
  if (recipe.coding) {
    return pack_codes(recipe, tile_columns({{count_of(recipe.columns), 1}}),
                      tile_depth(recipe, {{count_of(recipe.depth), 1}}));
  }
  Tensor source = ir::evaluate_constant(recipe.constant);
  if (recipe.dtype != source.dtype()) return Packer<uint32_t, uint16_t>(recipe, source).run();
  if (recipe.form == Form::kAsStored) return {std::move(source)};
  switch (bytes_of(recipe.dtype)) {
    case 1: return Packer<uint8_t, uint8_t>(recipe, source).run();
    case 2: return Packer<uint16_t, uint16_t>(recipe, source).run();
    case 4: return Packer<uint32_t, uint32_t>(recipe, source).run();
    default: return Packer<uint64_t, uint64_t>(recipe, source).run();
  }
}

}  // namespace glowplug::gpu
