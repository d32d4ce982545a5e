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
constexpr int64_t kInPiece = int64_t{1} << 20;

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
        result_{Tensor(recipe.dtype, {recipe.form == Form::kAsStored ? source.size() : packed_elements(recipe)})} {}

  PackedWeights run() && {
    To* next = static_cast<To*>(result_.data.data());
    if (is_tiled(recipe_)) {
      write_tiles(next);
    } else if (recipe_.form == Form::kAsStored) {
      for (int64_t i = 0, count = result_.data.size(); i < count; ++i) next[i] = convert(element(i));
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
  static constexpr size_t kInRow = kTileRowBytes / sizeof(To);
  static constexpr size_t kInChunk = kChunkBytes / sizeof(To);

  From element(int64_t index) const {
    From value;
    std::memcpy(&value, source_ + index * sizeof(From), sizeof value);
    return value;
  }
  From read(int64_t first, int64_t second) const {
    return first != kZero && second != kZero ? element(recipe_.offset + first + second) : 0;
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

  // A chunk at a time, since rows of weights are often a multiple of a page apart, and few such fit the cache.
  To* write_group(int64_t batch, std::span<const int64_t> columns, const int64_t* depth, To* next) {
    std::array<From, kColumnGroup * kInRow> values;
    for (size_t chunk = 0; chunk < kInRow; chunk += kInChunk) {
      std::array<int64_t, kInChunk> along;
      std::copy_n(depth + chunk, kInChunk, along.begin());
      const bool is_whole = !std::ranges::contains(along, kZero);
      for (size_t row = 0; row < columns.size(); ++row) {
        From* target = &values[row * kInRow + (chunk ^ (row % 8 * kInChunk))];
        const int64_t column = columns[row] == kZero ? kZero : batch + columns[row];
        if (is_whole && column != kZero) {
          for (size_t k = 0; k < kInChunk; ++k) target[k] = element(recipe_.offset + column + along[k]);
        } else {
          for (size_t k = 0; k < kInChunk; ++k) target[k] = read(column, along[k]);
        }
      }
    }
    for (size_t i = 0; i < values.size(); ++i) next[i] = convert(values[i]);
    return next + values.size();
  }

  // The order and the swizzle are those of kernels/product_tile.cuh.
  void write_tiles(To* next) {
    const std::vector<int64_t> columns = tile_columns(recipe_.columns);
    const std::vector<int64_t> depth = tile_depth(recipe_, recipe_.depth);
    for (const int64_t batch : offsets_of(recipe_.batch)) {
      for (size_t first = 0; first < depth.size(); first += kInRow) {
        for (size_t row = 0; row < columns.size(); row += kColumnGroup) {
          next = write_group(batch, std::span(columns).subspan(row, kColumnGroup), &depth[first], next);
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

int64_t count_pieces(const WeightRecipe& recipe) {
  const bool is_stored = recipe.form == Form::kAsStored && recipe.constant->is<ir::Constant>();
  return is_stored ? std::max<int64_t>(1, round_up(packed_elements(recipe), kInPiece) / kInPiece) : 1;
}

PackedWeights pack(const WeightRecipe& recipe, int64_t piece) {
  if (recipe.coding) {
    return pack_codes(recipe, tile_columns({{count_of(recipe.columns), 1}}),
                      tile_depth(recipe, {{count_of(recipe.depth), 1}}));
  }
  Tensor source = ir::evaluate_constant(recipe.constant);
  if (count_pieces(recipe) > 1) {
    char* start = static_cast<char*>(source.data()) + bytes_of(source.dtype(), piece * kInPiece);
    source = {source.dtype(), {std::min(kInPiece, source.size() - piece * kInPiece)}, start, source.owner()};
  }
  if (recipe.dtype != source.dtype() || recipe.form == Form::kAsStored) {
    PackedWeights packed =
        recipe.dtype == source.dtype() ? PackedWeights{source} : Packer<uint32_t, uint16_t>(recipe, source).run();
    packed.offset = bytes_of(recipe.dtype, piece * kInPiece);
    return packed;
  }
  switch (bytes_of(recipe.dtype)) {
    case 1: return Packer<uint8_t, uint8_t>(recipe, source).run();
    case 2: return Packer<uint16_t, uint16_t>(recipe, source).run();
    case 4: return Packer<uint32_t, uint32_t>(recipe, source).run();
    default: return Packer<uint64_t, uint64_t>(recipe, source).run();
  }
}

}  // namespace glowplug::gpu
