#define GLOWPLUG_TARGET HWY_AVX3_ZEN4  // which every processor with the matrix unit has
#include "cpu/loops/one_target.h"
// The rest.
#include "cpu/loops/amx.h"
#include "cpu/loops/amx_formats.h"

HWY_BEFORE_NAMESPACE();
namespace glowplug::cpu::HWY_NAMESPACE {
namespace {

// This much of the right operand stays in the first-level cache while every block of rows passes over it.
constexpr int64_t kRightBytes = 24 << 10;
constexpr int64_t kSumsBytes = 4 * amx::kRegisterBytes;
constexpr int64_t kRowsPerFinish = 8;

// Copies a row's segments end to end, each padded with zeros to whole bundles, and gives the length. It may write a
// vector beyond that.
template <class T>
HWY_INLINE int64_t join_segments(const PanelProduct& product, int64_t row, int64_t bundle, T* joined) {
  const hn::ScalableTag<T> tag;
  int64_t length = 0;
  for (const Segment& segment : product.segments) {
    const T* from = product.start_of<T>(segment, row);
    for (int64_t at = 0; at < segment.length; at += hn::MaxLanes(tag)) {
      hn::StoreU(hn::LoadN(tag, from + at, segment.length - at), tag, joined + length + at);
    }
    length += round_up(segment.length, bundle);
  }
  return length;
}

// Registers 0 to 3 hold a block's sums, 4 and 5 its rows, and 6 and 7 its columns.
//
// The unit works by itself, so the vector instructions between its own cost little. They ready the next part of the
// right operand, in the place of each step that the last block has used, and finish the sums of the block before.
template <class Format>
class AmxProduct {
 public:
  explicit AmxProduct(const PanelProduct& product)
      : product_(product),
        rows_(std::ssize(product.row_offsets)),
        blocks_(divide_up(rows_, kAmxSide)),
        depth_(depth_of(product.segments, Format::kLeftPerRow)),
        steps_(divide_up(depth_, Format::kStepDepth)),
        pass_steps_(even_part(steps_, kRightBytes / kStepBytes)),
        right_(product.scratch),
        sums_(right_ + kRightBytes),
        left_(sums_ + (blocks_ + 1) * kSumsBytes) {}

  HWY_INLINE void run() {
    copy_left();
    const amx::Registers registers;
    Pass pass = pass_at(0, 0);
    copy_right(pass, 0);
    while (pass.column < product_.columns) {
      const bool is_last = pass.step + pass.steps == steps_;
      const Pass next = is_last ? pass_at(pass.column + kAmxSide, 0) : pass_at(pass.column, pass.step + pass.steps);
      if (pass.step == 0 && pass.column % kWidth == 0) aim_prefetch(pass.column + kWidth);
      // A short block goes first, so that a full one hides the copy.
      for (int64_t block = blocks_ - 1; block >= 0; --block) {
        const bool is_half = rows_ - block * kAmxSide <= amx::kRows;
        is_half ? multiply<1>(block, pass, next) : multiply<2>(block, pass, next);
      }
      copy_right(next, pass.steps - 1);
      pass = next;
    }
    while (waiting_.rows > 0) finish_some();
  }

 private:
  using Left = typename Format::Left;
  static constexpr bool kOnBytes = std::is_same_v<Left, int8_t>;
  static constexpr bool kSplits = Format::kTerms > 1;
  static constexpr int64_t kStepBytes = Format::kTerms * kTermBytes;
  static constexpr int64_t kLeftPerStep = Format::kStepDepth * Format::kLeftPerRow;

  // Some steps of the depth, for kAmxSide columns.
  struct Pass {
    int64_t column;
    int64_t step;
    int64_t steps;
  };
  // Sums that are complete, and not yet stored.
  struct Waiting {
    const std::byte* sums;
    int64_t row;
    int64_t rows;
    int64_t column;
  };

  Pass pass_at(int64_t column, int64_t step) const {
    return {column, step, column < product_.columns ? std::min(pass_steps_, steps_ - step) : 0};
  }

  HWY_NOINLINE void copy_left() const {
    const std::span<const Segment> segments = product_.segments;
    const bool fills_steps = std::all_of(segments.begin(), segments.end() - 1,
                                         [](const Segment& segment) { return segment.length % kLeftPerStep == 0; });
    Left* joined = reinterpret_cast<Left*>(left_ + blocks_ * steps_ * kStepBytes);
    for (int64_t row = 0; row < rows_; ++row) {
      std::byte* to = left_ + row / kAmxSide * steps_ * kStepBytes + row % kAmxSide * amx::kRowBytes;
      const auto copy = [&](const Left* elements, int64_t count) GLOWPLUG_INLINE {
        for (; count >= kLeftPerStep; count -= kLeftPerStep, elements += kLeftPerStep, to += kStepBytes) {
          Format::left(elements, kLeftPerStep, to);
        }
        if (count > 0) Format::left(elements, count, to);
      };
      if (fills_steps) {
        for (const Segment& segment : segments) copy(product_.start_of<Left>(segment, row), segment.length);
      } else {
        copy(joined, join_segments(product_, row, Format::kLeftPerRow, joined));
      }
    }
  }

  // One step's rows of the panel, and where their copy goes.
  struct RightCopy {
    Tile panel;
    int64_t second_half;
    int64_t depth;
    std::byte* to;

    HWY_INLINE void rows(int first, int end) const {
      const auto copy = [&](int64_t known_depth) GLOWPLUG_INLINE {
        for (int row = first; row < end; ++row) {
          Format::right(panel, row, known_depth, to + row * amx::kRowBytes);
          Format::right(panel.from(0, second_half), row, known_depth, to + (amx::kRows + row) * amx::kRowBytes);
        }
      };
      HWY_LIKELY(depth >= Format::kStepDepth) ? copy(INT64_MAX) : copy(depth);
    }
  };

  HWY_INLINE RightCopy right_copy(const Pass& pass, int64_t step) const {
    const int64_t row = (pass.step + step) * Format::kStepDepth;
    return {product_.right.from(row, pass.column / kWidth).first.from(0, pass.column % kWidth * kFloatBytes),
            pass.column + kLanes < product_.columns ? amx::kRowBytes : 0, depth_ - row, right_ + step * kStepBytes};
  }

  HWY_NOINLINE void copy_right(const Pass& pass, int64_t first_step) const {
    for (int64_t step = first_step; step < pass.steps; ++step) right_copy(pass, step).rows(0, amx::kRows);
  }

  HWY_INLINE void aim_prefetch(int64_t column) {
    constexpr int64_t kChancesInStep = kSplits ? 6 : 1;
    if (product_.next == nullptr) return;
    const std::byte* panel =
        column < product_.columns ? product_.right.from(0, column / kWidth).first.data : product_.next;
    ahead_ = reinterpret_cast<uintptr_t>(panel);
    ahead_end_ = ahead_ + depth_ * product_.right.first.pitch;
    lines_ = divide_up(Format::kStepDepth * 2, blocks_ * kChancesInStep);
  }

  // Loads a term of either side, unless it is -1, and multiplies what the registers hold.
  template <int kHalves, int kLeftTerm, int kRightTerm>
  HWY_INLINE static void multiply_terms(const std::byte* left, const std::byte* right) {
    if constexpr (kLeftTerm >= 0) amx::stream<4>(left + kLeftTerm * kTermBytes);
    if constexpr (kRightTerm >= 0) amx::load<6>(right + kRightTerm * kTermBytes);
    amx::multiply_add<kOnBytes, 0, 4, 6>();
    if constexpr (kHalves == 2 && kLeftTerm < 0) amx::multiply_add<kOnBytes, 2, 5, 6>();
    if constexpr (kRightTerm >= 0) amx::load<7>(right + kRightTerm * kTermBytes + amx::kRegisterBytes);
    amx::multiply_add<kOnBytes, 1, 4, 7>();
    if constexpr (kHalves == 2) {
      if constexpr (kLeftTerm >= 0) {
        amx::stream<5>(left + kLeftTerm * kTermBytes + amx::kRegisterBytes);
        amx::multiply_add<kOnBytes, 2, 5, 6>();
      }
      amx::multiply_add<kOnBytes, 3, 5, 7>();
    }
  }

  template <int kHalves, class Between>
  HWY_INLINE static void multiply_step(const std::byte* left, const std::byte* right, const Between& between) {
    if constexpr (kSplits) {
      multiply_terms<kHalves, 2, 0>(left, right), between(0, 3);
      multiply_terms<kHalves, 1, -1>(left, right), between(3, 6);
      multiply_terms<kHalves, -1, 1>(left, right), between(6, 8);
      multiply_terms<kHalves, 0, -1>(left, right), between(8, 11);
      multiply_terms<kHalves, -1, 2>(left, right), between(11, 14);
      multiply_terms<kHalves, -1, 0>(left, right), between(14, 16);
    } else {
      multiply_terms<kHalves, 0, 0>(left, right), between(0, 16);
    }
  }

  template <int kHalves>
  HWY_NOINLINE void multiply(int64_t block, const Pass& pass, const Pass& next) {
    std::byte* sums = sums_ + block * kSumsBytes;
    if (pass.step == 0) {
      amx::zero<0>(), amx::zero<1>(), amx::zero<2>(), amx::zero<3>();
    } else {
      amx::load<0>(sums), amx::load<1>(sums + amx::kRegisterBytes);
      amx::load<2>(sums + 2 * amx::kRegisterBytes), amx::load<3>(sums + 3 * amx::kRegisterBytes);
    }
    const std::byte* left = left_ + (block * steps_ + pass.step) * kStepBytes;
    uintptr_t ahead = ahead_;
    const auto ask = [&ahead, end = ahead_end_, lines = lines_](int, int) GLOWPLUG_INLINE {
      for (int64_t line = 0; line < lines && ahead < end; ++line, ahead += kCacheLine) prefetch(ahead);
    };
    for (int64_t step = 0; step < pass.steps; ++step, left += kStepBytes) {
      const std::byte* right = right_ + step * kStepBytes;
      if (block == 0 && step > 0 && step <= next.steps) {
        const RightCopy copy = right_copy(next, step - 1);
        multiply_step<kHalves>(left, right, [&](int first, int end) GLOWPLUG_INLINE {
          ask(first, end);
          copy.rows(first, end);
        });
      } else {
        multiply_step<kHalves>(left, right, ask);
      }
      if (waiting_.rows > 0) finish_some();
    }
    ahead_ = ahead;
    while (waiting_.rows > 0) finish_some();
    if (pass.step + pass.steps == steps_) {
      sums = sums_ + blocks_ * kSumsBytes;
      waiting_ = {sums, block * kAmxSide, std::min(kAmxSide, rows_ - block * kAmxSide), pass.column};
    }
    amx::store<0>(sums), amx::store<1>(sums + amx::kRegisterBytes);
    if (kHalves == 2) amx::store<2>(sums + 2 * amx::kRegisterBytes), amx::store<3>(sums + 3 * amx::kRegisterBytes);
  }

  HWY_NOINLINE void finish_some() {
    const bool is_wide = product_.columns - waiting_.column > kLanes;
    if (waiting_.rows >= kRowsPerFinish) return is_wide ? finish<kRowsPerFinish, 2>() : finish<kRowsPerFinish, 1>();
    is_wide ? finish<1, 2>() : finish<1, 1>();
  }

  template <int kRows, int kVectors>
  HWY_INLINE void finish() {
    const int64_t row = waiting_.row;
    const int64_t column = waiting_.column;
    const int64_t columns = std::min(kAmxSide, product_.columns - column);
    waiting_.row += kRows;
    waiting_.rows -= kRows;
    const std::byte* sums = waiting_.sums + (row % kAmxSide + (row & amx::kRows)) * amx::kRowBytes;
    RegisterTile<kRows, kVectors> tile;
    Vector flaws = splat(0);
    tile.for_each([&](Vector& sum, int line, int vector) GLOWPLUG_INLINE {
      sum = load(reinterpret_cast<const float*>(sums + line * amx::kRowBytes + vector * amx::kRegisterBytes));
      if constexpr (kSplits) {
        flaws = hn::Or(flaws, hn::Sub(sum, sum));
        sum = hn::Mul(sum, splat(1 / Format::kFactor / Format::kFactor));
      }
    });
    // An infinity splits into NaNs, and a huge number overflows with the factor. The vector loop is right for both.
    if (HWY_UNLIKELY(!hn::AllFalse(kFloats, hn::IsNaN(flaws)))) {
      return panel_loop(DType::kFloat32).multiply(part_of(row, kRows, column, columns));
    }
    if (product_.streams) {
      ask_for_later<kRows>(product_.out, row, column);
      const Finish& how = product_.finish;
      if (how.addend_count > 1) ask_for_later<kRows>(how.addends[how.addend_count - 1], row, column);
    }
    using Sum = std::conditional_t<kOnBytes, int32_t, float>;
    tile.template finish<Sum>(product_.finish, product_.out, row, column, columns);
  }

  // The same rows of the next columns, or else the first columns of the next product's.
  template <int kRows>
  HWY_INLINE void ask_for_later(Tile whole, int64_t row, int64_t column) const {
    const bool is_last = column + kAmxSide >= product_.columns;
    uintptr_t start = reinterpret_cast<uintptr_t>(whole.data) + row * whole.pitch +
                      (is_last ? rows_ * whole.pitch : (column + kAmxSide) * kFloatBytes);
    for (int line = 0; line < kRows; ++line, start += whole.pitch) prefetch(start), prefetch(start + kCacheLine);
  }

  PanelProduct part_of(int64_t row, int64_t rows, int64_t column, int64_t columns) const {
    PanelProduct part = product_;
    part.row_offsets = part.row_offsets.subspan(row, rows);
    part.right.first = right_copy({column, 0, 0}, 0).panel;
    part.columns = columns;
    for (Tile& addend : std::span(part.finish.addends).first(part.finish.addend_count)) {
      addend = addend.from(row, column * kFloatBytes);
    }
    part.out = part.out.from(row, column * kFloatBytes);
    return part;
  }

  const PanelProduct& product_;
  int64_t rows_;
  int64_t blocks_;
  int64_t depth_;  // in rows of the panels
  int64_t steps_;
  int64_t pass_steps_;
  std::byte* right_;  // these three divide the scratch
  std::byte* sums_;
  std::byte* left_;
  Waiting waiting_{};
  uintptr_t ahead_ = 0;  // the next line of the panels to ask for
  uintptr_t ahead_end_ = 0;
  int64_t lines_ = 0;  // how many at a time
};

template <class Format>
void multiply_on_amx(const PanelProduct& product) {
  AmxProduct<Format>(product).run();
}

}  // namespace
}  // namespace glowplug::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace glowplug::cpu {
namespace {

template <class Format>
constexpr AmxLoop kAmxLoop{HWY_NAMESPACE::multiply_on_amx<Format>, Format::kStepDepth, Format::kTerms};

}  // namespace

int64_t AmxLoop::scratch_bytes(int64_t rows, int64_t depth) const {
  using namespace HWY_NAMESPACE;
  const int64_t joined_row = 2 * depth * kFloatBytes + kCacheLine;
  return kRightBytes + (divide_up(rows, kAmxSide) + 1) * kSumsBytes + left_bytes(rows, depth) + joined_row;
}

std::optional<AmxLoop> amx_loop(DType type, bool may_round) {
  using namespace HWY_NAMESPACE;
  if (!amx::is_usable()) return std::nullopt;
  switch (type) {
    case DType::kFloat32: return may_round ? kAmxLoop<RoundedFloats> : kAmxLoop<SplitFloats>;
    case DType::kBfloat16: return kAmxLoop<Bf16Weights>;
    case DType::kInt8: return kAmxLoop<ByteWeights>;
    default: return std::nullopt;
  }
}

}  // namespace glowplug::cpu
