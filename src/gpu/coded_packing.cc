#include "gpu/coded_packing.h"

#include <cmath>
#include <cstring>
#include <ranges>

#include "core/narrow_float.h"
#include "gpu/codegen/product_tactic.h"
#include "ir/interpreter.h"

namespace glowplug::gpu {
namespace {

// A part's codes and numbers, as they are stored.
class PartReader {
 public:
  PartReader(const CodedColumns& part, const WeightCoding& coding, int64_t depth)
      : part_(&part),
        coding_(&coding),
        depth_(depth),
        codes_(ir::evaluate_constant(part.codes)),
        scales_(ir::evaluate_constant(part.scales.numbers)),
        zeros_(part.zeros ? ir::evaluate_constant(part.zeros->numbers) : Tensor()) {}

  // One column's stored codes, from position `first` on. Any beyond the depth are left as they are.
  void read_codes(int64_t column, int64_t first, std::span<uint8_t> out) const {
    const int bits = bits_of(codes_.dtype());
    const int sign = is_signed(codes_.dtype()) ? 1 << (bits - 1) : 0;
    const int raise = coding_->bias_of(*part_) - sign;
    const int64_t step = (part_->has_column_rows ? 1 : part_->columns) * bits;
    const auto* bytes = static_cast<const uint8_t*>(codes_.data());
    int64_t bit = column * (part_->has_column_rows ? depth_ : 1) * bits + first * step;
    for (uint8_t& code : out.first(std::min<size_t>(out.size(), depth_ - first))) {
      code = ((bytes[bit >> 3] >> (bit & 7) & ((1 << bits) - 1)) ^ sign) + raise;
      bit += step;
    }
  }
  float scale(int64_t column, int64_t k) const { return number(scales_, part_->scales, column, k); }
  float offset(int64_t column, int64_t k) const {
    return coding_->offset_of(*part_, part_->zeros ? number(zeros_, *part_->zeros, column, k) : 0);
  }

 private:
  static float number(const Tensor& numbers, const PerBlock& how, int64_t column, int64_t k) {
    const int64_t index = k / how.block * how.block_stride + column * how.column_stride;
    return static_cast<float>(numbers.float_at(index));
  }

  const CodedColumns* part_;
  const WeightCoding* coding_;
  int64_t depth_;
  Tensor codes_;
  Tensor scales_;
  Tensor zeros_;
};

class CodePacker {
 public:
  CodePacker(const WeightRecipe& recipe, std::span<const int64_t> columns, std::span<const int64_t> depth)
      : coding_(recipe.coding.value()),
        columns_(columns),
        order_(depth),
        depth_(recipe.depth.front().size),
        is_guarded_(recipe.dtype == DType::kFloat16 && recipe.constant->dtype == DType::kFloat32),
        result_{Tensor(DType::kUint8,
                       {std::ssize(depth) / coding_.in_step * std::ssize(columns) * coding_.column_bytes()})} {
    std::memset(result_.data.data(), 0, result_.data.bytes());
  }

  PackedWeights run() && {
    int64_t first = 0;
    for (const CodedColumns& part : coding_.parts) {
      const PartReader reader(part, coding_, depth_);
      for (int64_t row = 0; row < std::ssize(columns_); ++row) {
        const int64_t column = columns_[row];
        if (column >= first && column < first + part.columns) write_column(reader, column - first, row);
      }
      first += part.columns;
    }
    return std::move(result_);
  }

 private:
  struct Place {
    int word;
    int shift;
  };

  void write_column(const PartReader& reader, int64_t column, int64_t row) {
    const int64_t slab_bytes = std::ssize(columns_) * coding_.column_bytes();
    char* group = static_cast<char*>(result_.data.data()) + row / kColumnGroup * kColumnGroup * coding_.column_bytes();
    const int row_in_block = static_cast<int>(row % 8);
    const int block = static_cast<int>(row % kColumnGroup / 8);
    std::array<uint8_t, kTileRowBytes / 2> codes{};
    for (int64_t first = 0; first < depth_; first += coding_.in_step, group += slab_bytes) {
      reader.read_codes(column, first, std::span(codes).first(coding_.in_step));
      write_codes(codes.data(), first, places_[block],
                  reinterpret_cast<uint32_t*>(group) + row_in_block * 4 * words_of_thread());
      char* numbers = group + kColumnGroup * coding_.in_step * coding_.bits / 8;
      const int spans = coding_.in_step / coding_.span;
      for (int span = 0; span < spans && first + int64_t{span} * coding_.span < depth_; ++span) {
        const int64_t k = first + int64_t{span} * coding_.span;
        const float scale = reader.scale(column, k);
        const float offset = reader.offset(column, k);
        const int place = span * kColumnGroup + row_in_block * 4 + block;
        write_number(numbers, place, scale);
        if (!coding_.offset) write_number(numbers, spans * kColumnGroup + place, offset);
        if (is_guarded_) check_range(scale, offset);
      }
    }
  }

  // Where the codes of a block's first row go. A thread has words `lane` and `lane + 4` of each quarter of a row.
  std::vector<Place> places_of(int block) const {
    const int in_word = coding_.in_step / 32;
    const int codes_in_word = 32 / coding_.bits;
    std::vector<Place> places;
    for (int i = 0; i < coding_.in_step; ++i) {
      const int word = i / in_word;
      const int code = (block * 2 + word % 8 / 4) * in_word + i % in_word;
      places.push_back({(word / 8 * 32 + word % 4) * words_of_thread() + code / codes_in_word,
                        code % codes_in_word / 2 * coding_.bits + code % 2 * 16});
    }
    return places;
  }
  int words_of_thread() const { return coding_.in_step * coding_.bits / 128; }

  void write_codes(const uint8_t* codes, int64_t first, std::span<const Place> places, uint32_t* words) const {
    for (const auto& [place, k] : std::views::zip(places, order_.subspan(first))) {
      if (k >= 0) words[place.word] |= uint32_t{codes[k - first]} << place.shift;
    }
  }

  void write_number(char* numbers, int place, float value) const {
    if (coding_.in_halves)
      reinterpret_cast<uint16_t*>(numbers)[place] = to_fp16(value);
    else
      reinterpret_cast<float*>(numbers)[place] = value;
  }

  void check_range(float scale, float offset) {
    const float lowest = static_cast<float>(coding_.base()) - offset;
    const float largest = std::max(-lowest, lowest + static_cast<float>((1 << coding_.bits) - 1)) * std::abs(scale);
    result_.overflowed |= largest >= 65520 && std::isfinite(largest);
  }

  const WeightCoding& coding_;
  std::span<const int64_t> columns_;
  std::span<const int64_t> order_;
  int64_t depth_;
  bool is_guarded_;
  PackedWeights result_;
  std::array<std::vector<Place>, 4> places_ = {places_of(0), places_of(1), places_of(2), places_of(3)};
};

}  // namespace

PackedWeights pack_codes(const WeightRecipe& recipe, std::span<const int64_t> columns, std::span<const int64_t> depth) {
  return CodePacker(recipe, columns, depth).run();
}

}  // namespace glowplug::gpu
