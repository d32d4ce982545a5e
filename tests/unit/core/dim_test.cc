#include "core/dim.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <random>

#include "core/assumptions.h"

namespace glowplug {
namespace {

constexpr int64_t kMax = std::numeric_limits<int64_t>::max();
constexpr int64_t kMin = std::numeric_limits<int64_t>::min();
constexpr size_t kPoints = 12;

using Points = std::array<std::array<int64_t, 3>, kPoints>;

// An expression, and its value at each point by plain arithmetic.
struct Sample {
  Dim dim;
  std::array<int64_t, kPoints> values{};
};

int64_t pick(std::mt19937& random, int64_t low, int64_t high) {
  return std::uniform_int_distribution(low, high)(random);
}

// Two sizes and an integer of either sign.
Points random_points(std::mt19937& random) {
  Points points;
  for (auto& point : points) point = {pick(random, 0, 9), pick(random, 0, 9), pick(random, -9, 9)};
  return points;
}

Sample random_sample(std::mt19937& random, const Points& points, int depth, int64_t last_op = 5) {
  Sample sample;
  if (depth == 0) {
    const int64_t leaf = pick(random, 0, 5);
    const int64_t constant = pick(random, -4, 8);
    sample.dim = leaf < 3 ? Dim::symbol(static_cast<int>(leaf)) : constant;
    for (size_t i = 0; i < kPoints; ++i) sample.values[i] = leaf < 3 ? points[i][leaf] : constant;
    return sample;
  }
  const Sample a = random_sample(random, points, depth - 1, last_op);
  const Sample b = random_sample(random, points, static_cast<int>(pick(random, 0, depth - 1)), last_op);
  const int64_t op = pick(random, 0, last_op);
  sample.dim = std::array{a.dim + b.dim,           a.dim - b.dim,     a.dim * b.dim,
                          floor_div(a.dim, b.dim), min(a.dim, b.dim), max(a.dim, b.dim)}[op];
  for (size_t i = 0; i < kPoints; ++i) {
    const int64_t x = a.values[i];
    const int64_t y = b.values[i];
    const auto quotient = y == 0 ? 0 : static_cast<int64_t>(std::floor(static_cast<long double>(x) / y));
    sample.values[i] = std::array{x + y, x - y, x * y, quotient, std::min(x, y), std::max(x, y)}[op];
  }
  return sample;
}

struct DimTest : testing::Test {
  Dim s0 = Dim::symbol(0);
  Dim s1 = Dim::symbol(1);
  std::mt19937 random{1};
};

TEST_F(DimTest, PolynomialsHaveOneForm) {
  EXPECT_EQ((s0 + 1) * (s0 - 1), s0 * s0 - 1);
  EXPECT_EQ((s0 * s1 + 2).hash(), (2 + s1 * s0).hash());
  EXPECT_NE((s0 + 1).hash(), (s1 + 1).hash());
  EXPECT_EQ((s0 + s1 - s0).as_symbol(), 1);
  EXPECT_EQ((s1 * 768 * s0 - s0 + 3).to_string(), "768*s0*s1-s0+3");
}

TEST_F(DimTest, DivisionByAConstantSimplifies) {
  EXPECT_EQ(floor_div(s0 * 6 + s1 + 7, 3), s0 * 2 + 2 + floor_div(s1 + 1, 3));
  EXPECT_EQ(floor_div(s0 * 2 + 1, 4), floor_div(s0, 2));
  EXPECT_EQ(ceil_div(ceil_div(s0, 2), 2), ceil_div(s0, 4));
  EXPECT_EQ(ceil_div(s0 * 8, 4), s0 * 2);
}

TEST_F(DimTest, ExactDivision) {
  EXPECT_EQ((s0 * s1 + s0).exact_div(s1 + 1), s0);
  EXPECT_EQ((s0 * s1 + 1).exact_div(s1), std::nullopt);
  EXPECT_EQ((s0 * 3).exact_div(2), std::nullopt);
  EXPECT_EQ(s0.exact_div(0), std::nullopt);
}

TEST_F(DimTest, ExtremesOfInt64) {
  EXPECT_EQ(min(s0, kMax), s0);
  EXPECT_EQ(max(kMin, s0), s0);
  EXPECT_EQ(min(min(s0, 9), 5), min(5, s0));
  EXPECT_EQ(Dim(kMax) + 1, kMin);
  EXPECT_EQ(floor_div(kMin, -1), kMin);
}

TEST_F(DimTest, SimplifyingKeepsEveryValue) {
  for (int trial = 0; trial < 2000; ++trial) {
    const Points points = random_points(random);
    const Sample sample = random_sample(random, points, 4);
    for (size_t i = 0; i < kPoints; ++i)
      ASSERT_EQ(sample.dim.evaluate(points[i]), sample.values[i]) << sample.dim.to_string();
  }
}

TEST_F(DimTest, ExactDivisionUndoesMultiplication) {
  for (int trial = 0; trial < 1000; ++trial) {
    const Dim a = random_sample(random, {}, 2).dim;
    const Dim b = random_sample(random, {}, 2, 2).dim;
    if (b == 0) continue;
    ASSERT_EQ((a * b).exact_div(b), a) << a.to_string() << " by " << b.to_string();
  }
}

TEST(Assumptions, RecordsNothingThatIsProvable) {
  Assumptions assumptions;
  const Dim s0 = assumptions.new_size(3);
  const Dim s1 = assumptions.new_size(5);
  EXPECT_FALSE(assumptions.less(s0, 0));
  EXPECT_FALSE(assumptions.equal(s0 + 1, 0));
  EXPECT_FALSE(assumptions.less(s0 * s1 * 98304, 0));
  EXPECT_FALSE(assumptions.less(ceil_div(s0, 2), 0));
  EXPECT_TRUE(assumptions.less(s0, s0 + s1 + 1));
  EXPECT_TRUE(assumptions.less(s0 * s1, kMax));
  EXPECT_TRUE(assumptions.less(kMin, s0 - s1));
  EXPECT_TRUE(assumptions.guards().empty());
}

TEST(Assumptions, RecordsEachGuardOnce) {
  Assumptions assumptions;
  const Dim s0 = assumptions.new_size(3);
  const Dim s1 = assumptions.new_size(3);
  EXPECT_TRUE(assumptions.equal(s0, s1) && assumptions.equal(s1, s0));
  EXPECT_TRUE(assumptions.less(s1, 513) && assumptions.less(s1, 513));
  EXPECT_EQ(assumptions.describe(), (std::vector<std::string>{"s0 == s1", "s1 < 513"}));
  EXPECT_TRUE(assumptions.hold_for(Extents{512, 512}));
  EXPECT_FALSE(assumptions.hold_for(Extents{513, 513}));
  EXPECT_FALSE(assumptions.hold_for(Extents{1, 2}));
}

TEST(Assumptions, AnIntegerMayWrap) {
  Assumptions assumptions;
  const Dim end = assumptions.new_integer(7);
  EXPECT_TRUE(assumptions.less(end, end + 1));
  EXPECT_FALSE(assumptions.hold_for(Extents{kMax}));
  EXPECT_EQ(assumptions.pin(end), 7);
  EXPECT_FALSE(assumptions.hold_for(Extents{8}));
}

TEST_F(DimTest, AnAnswerHoldsWhereverItsGuardsDo) {
  for (int trial = 0; trial < 3000; ++trial) {
    const Points points = random_points(random);
    const Sample a = random_sample(random, points, 2);
    const Sample b = random_sample(random, points, trial % 3);
    Assumptions assumptions;
    assumptions.new_size(points[0][0]);
    assumptions.new_size(points[0][1]);
    assumptions.new_integer(points[0][2]);
    const bool asks_order = trial % 2 == 0;
    const bool answer = asks_order ? assumptions.less(a.dim, b.dim) : assumptions.equal(a.dim, b.dim);
    for (size_t i = 0; i < kPoints; ++i) {
      const bool truth = asks_order ? a.values[i] < b.values[i] : a.values[i] == b.values[i];
      ASSERT_EQ(assumptions.hold_for(points[i]), truth == answer) << a.dim.to_string() << " and " << b.dim.to_string();
    }
  }
}

}  // namespace
}  // namespace glowplug
