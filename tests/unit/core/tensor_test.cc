#include "core/tensor.h"

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <limits>
#include <random>

#include "core/error.h"
#include "core/narrow_float.h"

namespace glowplug {
namespace {

using enum DType;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

TEST(NarrowFloat, EveryCodeRoundTripsAndTiesGoToEven) {
  for (const DType type :
       {kFloat16, kBfloat16, kFloat8E4M3FN, kFloat8E4M3FNUZ, kFloat8E5M2, kFloat8E5M2FNUZ, kFloat4E2M1}) {
    for (int code = 0; code < 1 << bits_of(type); ++code) {
      const double value = decode_narrow(type, code);
      if (!std::isfinite(value)) continue;
      ASSERT_EQ(encode_narrow(type, value), code) << name_of(type);
      const double next = decode_narrow(type, code + 1);
      if (!std::isfinite(next) || std::abs(next) <= std::abs(value)) continue;
      const double tie = (value + next) / 2;
      ASSERT_EQ(encode_narrow(type, tie), code + code % 2) << name_of(type);
      ASSERT_EQ(encode_narrow(type, std::nextafter(tie, next)), code + 1) << name_of(type);
      ASSERT_EQ(encode_narrow(type, std::nextafter(tie, value)), code) << name_of(type);
    }
  }
}

TEST(NarrowFloat, Limits) {
  EXPECT_EQ(round_to(kFloat16, 65519.99), 65504);
  EXPECT_EQ(round_to(kFloat16, -65520), -kInfinity);
  EXPECT_EQ(round_to(kFloat16, 0x1p-24), 0x1p-24);
  EXPECT_EQ(round_to(kBfloat16, 1e39), kInfinity);
  EXPECT_EQ(round_to(kFloat8E4M3FN, kInfinity), 448);
  EXPECT_EQ(round_to(kFloat8E4M3FNUZ, 1e9), 240);
  EXPECT_EQ(round_to(kFloat8E5M2, -1e9), -57344);
  EXPECT_EQ(round_to(kFloat4E2M1, 100), 6);
  EXPECT_EQ(round_to(kFloat8E8M0, 2.5), 4);
  EXPECT_EQ(encode_narrow(kFloat8E5M2FNUZ, -0.0), 0);
  EXPECT_TRUE(std::isnan(round_to(kFloat8E4M3FNUZ, std::nan(""))));
}

TEST(NarrowFloat, QuickFormsAgreeWithTheGeneralOne) {
  const auto same = [](float a, float b) {
    return std::isnan(a) ? std::isnan(b) : std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b);
  };
  std::mt19937 random(1);
  for (uint32_t high = 0; high < 1 << 16; ++high) {
    ASSERT_TRUE(same(from_fp16(high), decode_narrow(kFloat16, high))) << high;
    ASSERT_TRUE(same(from_bf16(high), decode_narrow(kBfloat16, high))) << high;
    for (const uint32_t low : {0U, 0x1000U, 0x3000U, 0x8000U, 0xf000U, static_cast<uint32_t>(random() & 0xffff)}) {
      const auto value = std::bit_cast<float>(high << 16 | low);
      ASSERT_TRUE(same(from_fp16(to_fp16(value)), round_to(kFloat16, value))) << value;
      ASSERT_TRUE(same(from_bf16(to_bf16(value)), round_to(kBfloat16, value))) << value;
    }
  }
}

TEST(Tensor, PacksSubByteTypesLowestBitsFirst) {
  const Tensor tensor(kInt4, {3});
  for (int i = 0; i < 3; ++i) tensor.set_integer(i, Extents{1, -2, 9}[i]);
  EXPECT_EQ(tensor.bytes(), 2);
  EXPECT_EQ(static_cast<uint8_t*>(tensor.data())[0], 0xe1);
  EXPECT_EQ(tensor.integer_at(1), -2);
  EXPECT_EQ(tensor.integer_at(2), -7);
}

TEST(Tensor, FloatsBecomeIntegersByTruncatingSaturatingAndWrapping) {
  const auto converted = [](DType type, double value) {
    const Tensor tensor(type, {});
    tensor.set_float(0, value);
    return tensor.integer_at(0);
  };
  EXPECT_EQ(converted(kInt32, -2.9), -2);
  EXPECT_EQ(converted(kUint8, 300), 44);
  EXPECT_EQ(converted(kInt64, 1e30), std::numeric_limits<int64_t>::max());
  EXPECT_EQ(converted(kInt64, std::nan("")), 0);
  EXPECT_EQ(converted(kUint64, -5), 0);
  EXPECT_EQ(converted(kBool, 0.25), 1);
}

TEST(Tensor, ReadsUnalignedMemory) {
  alignas(8) std::array<char, 9> bytes{};
  const int64_t value = (int64_t{1} << 53) + 1;
  std::memcpy(&bytes[1], &value, sizeof value);
  EXPECT_EQ(Tensor(kInt64, {1}, &bytes[1], nullptr).integer_at(0), value);
}

TEST(Tensor, RefusesImpossibleShapes) {
  EXPECT_THROW(Tensor(kFloat32, {2, -1}), Error);
  EXPECT_THROW(Tensor(kFloat32, {int64_t{1} << 40, int64_t{1} << 40}), Error);
  EXPECT_THROW(Tensor(kFloat32, {2}).viewed_as({3}), Error);
}

}  // namespace
}  // namespace glowplug
