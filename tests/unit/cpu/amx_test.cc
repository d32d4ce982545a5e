#include "cpu/loops/amx.h"

#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "core/tensor.h"
#include "cpu/loops/targets.h"

namespace glowplug::cpu {
namespace {

// One fp32 product, whose right operand is a single panel.
struct Operands {
  static constexpr int64_t kWidth = 64;

  Operands(int64_t rows, int64_t depth, int64_t columns, std::mt19937& random)
      : rows(rows), depth(depth), columns(columns), left(rows * depth), right(depth * kWidth) {
    std::normal_distribution<float> normal(0.5);
    for (std::vector<float>* side : {&left, &right}) std::ranges::generate(*side, [&] { return normal(random); });
  }

  std::vector<float> multiplied_by(ProductLoop loop, int64_t scratch_bytes = 0) {
    std::vector<float> out(rows * columns);
    std::vector<std::byte> scratch(scratch_bytes);
    Extents offsets;
    for (int64_t row = 0; row < rows; ++row) offsets.push_back(row * depth);
    const std::vector<Segment> segments = {{0, depth / 3}, {depth / 3, depth - depth / 3}};
    loop({.left = reinterpret_cast<std::byte*>(left.data()),
          .row_offsets = offsets,
          .segments = segments,
          .right = {{reinterpret_cast<std::byte*>(right.data()), kWidth * kFloatBytes}},
          .columns = columns,
          .out = {reinterpret_cast<std::byte*>(out.data()), columns * kFloatBytes},
          .scratch = scratch.data()});
    return out;
  }

  double error_of(const std::vector<float>& out) const {
    double errors = 0;
    double squares = 0;
    for (int64_t at = 0; at < rows * columns; ++at) {
      double exact = 0;
      for (int64_t k = 0; k < depth; ++k)
        exact += double{left[at / columns * depth + k]} * right[k * kWidth + at % columns];
      errors += std::pow(out[at] - exact, 2);
      squares += exact * exact;
    }
    return std::sqrt(errors / squares);
  }

  int64_t rows;
  int64_t depth;
  int64_t columns;
  std::vector<float> left;
  std::vector<float> right;
};

class Amx : public ::testing::Test {
 protected:
  void SetUp() override {
    detect_targets();
    if (!amx_loop(DType::kFloat32, false)) GTEST_SKIP() << "the processor has no matrix unit";
  }

  static std::vector<float> on_amx(Operands& operands, bool may_round = false) {
    const AmxLoop loop = *amx_loop(DType::kFloat32, may_round);
    return operands.multiplied_by(loop.multiply, loop.scratch_bytes(operands.rows, operands.depth));
  }
  static std::vector<float> on_vectors(Operands& operands) {
    return operands.multiplied_by(panel_loop(DType::kFloat32).multiply);
  }

  std::mt19937 random_{1};
};

TEST_F(Amx, IsRightAtAnySize) {
  const auto up_to = [&](int64_t most) { return std::uniform_int_distribution<int64_t>(1, most)(random_); };
  for (int turn = 0; turn < 40; ++turn) {
    Operands operands(up_to(70), 8 + up_to(500), 2 + up_to(62), random_);
    SCOPED_TRACE(to_string(Extents{operands.rows, operands.depth, operands.columns}));
    EXPECT_LT(operands.error_of(on_amx(operands)), 4e-7);
    EXPECT_LT(operands.error_of(on_amx(operands, /*may_round=*/true)), 4e-3);
  }
}

TEST_F(Amx, HasNoMoreErrorThanAPlainSum) {
  for (const int64_t depth : {96, 768}) {
    Operands operands(32, depth, 64, random_);
    EXPECT_LT(operands.error_of(on_amx(operands)), operands.error_of(on_vectors(operands))) << depth;
  }
}

TEST_F(Amx, KeepsItsAccuracyAtAnyScale) {
  for (const auto& [left, right] : {std::pair(1e-40F, 1e30F), {1e25F, 1e-37F}, {1e36F, 1e-20F}, {1e17F, 1e17F}}) {
    Operands operands(20, 96, 40, random_);
    for (float& element : operands.left) element *= left;
    for (float& element : operands.right) element *= right;
    EXPECT_LT(operands.error_of(on_amx(operands)), 4e-7) << left << " by " << right;
  }
}

TEST_F(Amx, PutsInfinitiesAndNansWhereTheVectorLoopDoes) {
  Operands operands(45, 70, 50, random_);
  operands.left[3 * 70 + 5] = kInfinity;
  operands.left[44 * 70 + 69] = NAN;
  operands.right[9 * Operands::kWidth + 35] = -kInfinity;
  EXPECT_THAT(on_amx(operands), ::testing::Pointwise(::testing::NanSensitiveFloatNear(1e-4), on_vectors(operands)));
}

}  // namespace
}  // namespace glowplug::cpu
