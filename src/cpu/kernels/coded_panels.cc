#include "cpu/kernels/coded_panels.h"

#include <cstring>
#include <numeric>

#include "core/mapped_pages.h"
#include "cpu/constants.h"
#include "cpu/kernels/packing.h"
#include "provider/coded_weights.h"

namespace glowplug::cpu {
namespace {

// With shorter blocks, the scales would outweigh the codes.
constexpr int64_t kShortestBlock = 16;
constexpr int64_t kWordBytes = sizeof(uint32_t);

// Packed codes are signed, so unsigned ones and their zeros lose this.
int middle_of(const CodedColumns& part, int bits) { return is_signed(part.codes->dtype) ? 0 : 1 << (bits - 1); }

Tensor floats_of(const PerBlock& numbers) {
  return aligned_to_element(constant_data(numbers.numbers, DType::kFloat32));
}

bool needs_zeros(const CodedColumns& part, int bits) {
  const auto middle = static_cast<float>(middle_of(part, bits));
  if (!part.zeros) return middle != 0;
  const Tensor zeros = floats_of(*part.zeros);
  return std::ranges::count(zeros.as<float>(), middle) != zeros.size();
}

std::optional<Coding> coding_of(std::span<const CodedColumns> parts, int64_t depth) {
  Coding coding{.bits = code_bits(parts), .depth = depth};
  coding.block = common_block(parts, depth).value_or(depth);
  if (coding.block < kShortestBlock || std::gcd(coding.block, depth) % coding.in_word() != 0) return {};
  coding.has_zeros = std::ranges::any_of(parts, [&](const auto& part) { return needs_zeros(part, coding.bits); });
  return coding;
}

// One part's codes and numbers, to be copied a few columns at a time.
class PartPacker {
 public:
  PartPacker(const CodedColumns& part, const Coding& coding)
      : part_(part),
        coding_(coding),
        has_words_(part.has_column_rows && bits_of(part.codes->dtype) == coding.bits),
        codes_(constant_data(part.codes, has_words_ ? part.codes->dtype
                                                    : (is_signed(part.codes->dtype) ? DType::kInt8 : DType::kUint8))),
        scales_(floats_of(part.scales)),
        zeros_(part.zeros ? floats_of(*part.zeros) : Tensor()) {}
  PartPacker(const PartPacker&) = delete;
  PartPacker& operator=(const PartPacker&) = delete;
  ~PartPacker() { release_mapped_pages(codes_); }

  void pack(int64_t first, int64_t columns, Tile out) const {
    const int64_t words = coding_.depth / coding_.in_word();
    if (has_words_) {
      copy_grid({static_cast<std::byte*>(codes_.data()) + first * words * kWordBytes, kWordBytes, words * kWordBytes},
                {out.data, out.pitch, kWordBytes}, words, columns, kWordBytes);
    } else {
      join_bytes(first, columns, out);
    }
    const int middle = middle_of(part_, coding_.bits);
    const uint32_t top_bits = middle * (coding_.bits == 4 ? 0x11111111U : 0x01010101U);
    for (int64_t row = 0; row < words; ++row) {
      for (uint32_t& word : std::span(out.row<uint32_t>(row), columns)) word ^= top_bits;
    }
    for (int64_t k = 0, row = words; k < coding_.depth; k += coding_.block) {
      copy_numbers(scales_, part_.scales, k, first, {out.row<float>(row++), static_cast<size_t>(columns)});
      if (!coding_.has_zeros) continue;
      const std::span zeros(out.row<float>(row++), columns);
      if (part_.zeros) copy_numbers(zeros_, *part_.zeros, k, first, zeros);
      for (float& zero : zeros) zero -= static_cast<float>(middle);
    }
  }

 private:
  void join_bytes(int64_t first, int64_t columns, Tile out) const {
    const int64_t column_stride = part_.has_column_rows ? coding_.depth : 1;
    const int64_t depth_stride = part_.has_column_rows ? 1 : part_.columns;
    const uint32_t mask = (1U << coding_.bits) - 1;
    for (int64_t k = 0; k < coding_.depth; ++k) {
      const uint8_t* codes = codes_.as<uint8_t>().data() + k * depth_stride + first * column_stride;
      auto* words = out.row<uint32_t>(k / coding_.in_word());
      const int64_t shift = k % coding_.in_word() * coding_.bits;
      for (int64_t column = 0; column < columns; ++column)
        words[column] |= (codes[column * column_stride] & mask) << shift;
    }
  }

  static void copy_numbers(const Tensor& data, const PerBlock& how, int64_t k, int64_t first, std::span<float> out) {
    const float* number = data.as<float>().data() + k / how.block * how.block_stride;
    for (float& target : out) target = number[first++ * how.column_stride];
  }

  const CodedColumns& part_;
  Coding coding_;
  bool has_words_;  // that can be copied whole
  Tensor codes_;
  Tensor scales_;
  Tensor zeros_;
};

std::vector<CodedColumns> parts_of(ir::Value constant, const Strided& view) {
  const MatrixView matrix{view.extents.end()[-2], view.extents.back(), view.strides.end()[-2], view.strides.back()};
  const bool is_whole = view.offset == 0 && element_count(view.extents) == matrix.depth * matrix.columns;
  return is_whole && constant->dtype == DType::kFloat32 ? coded_columns(constant, matrix) : std::vector<CodedColumns>();
}

}  // namespace

std::optional<CodedPanels> pack_coded(const KernelSource& source) {
  const auto operand = ConstantOperand::find(source, DType::kFloat32);
  if (!operand || source.region.anchor->dtype != DType::kFloat32) return {};
  const Strided& view = operand->view();
  const std::vector<CodedColumns> parts = parts_of(operand->constant(), view);
  const int64_t width = panel_loop(DType::kFloat32).width;
  if (parts.empty() || view.extents.back() < width) return {};
  const std::optional<Coding> coding = coding_of(parts, view.extents.end()[-2]);
  if (!coding) return {};

  const int64_t pitch = width * kWordBytes;
  const int64_t rows =
      coding->depth / coding->in_word() + divide_up(coding->depth, coding->block) * (coding->has_zeros ? 2 : 1);
  const int64_t bytes = divide_up(view.extents.back(), width) * rows * pitch;
  const auto panels_at = [&](const std::byte* data) {
    return Panels{{const_cast<std::byte*>(data), pitch}, rows * pitch};
  };
  const auto fill = [&](std::byte* target) {
    std::memset(target, 0, bytes);
    int64_t column = 0;
    for (const CodedColumns& part : parts) {
      const PartPacker packer(part, *coding);
      for (int64_t done = 0; done < part.columns;) {
        const int64_t count = std::min(part.columns - done, width - column % width);
        packer.pack(done, count, panels_at(target).from(0, column / width).first.from(0, column % width * kWordBytes));
        done += count;
        column += count;
      }
    }
  };
  const Extents layout{kCodedPanels, view.strides.back()};
  return CodedPanels{*coding, panels_at(source.weights.packed(operand->constant(), layout, bytes, fill))};
}

}  // namespace glowplug::cpu
