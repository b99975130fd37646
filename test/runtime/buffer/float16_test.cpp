#include "sylvite/float16.h"

#include <gtest/gtest.h>

#include <cmath>

namespace sylvite {
namespace {

static_assert(sizeof(float16_t) == 2 && float16_t(1.0).to_bits() == 0x3c00 && bfloat16_t(1.0).to_bits() == 0x3f80);

/// Every value converts back to itself, and just either side of each midpoint goes to the nearer neighbour.
template <typename T>
void check_all_roundings() {
  for (int bits = 0; bits + 1 < T::exponent_mask; bits++) {
    const auto low = static_cast<double>(T::make_from_bits(bits));
    const double middle = (low + static_cast<double>(T::make_from_bits(bits + 1))) / 2;
    ASSERT_EQ(T(low).to_bits(), bits);
    ASSERT_EQ(T(-low).to_bits(), bits | 0x8000);
    ASSERT_EQ(T(middle).to_bits(), bits + bits % 2);
    ASSERT_EQ(T(std::nextafter(middle, 0)).to_bits(), bits);
    ASSERT_EQ(T(std::nextafter(middle, INFINITY)).to_bits(), bits + 1);
  }
}

TEST(Float16, RoundsToNearestEven) {
  check_all_roundings<float16_t>();
  check_all_roundings<bfloat16_t>();
}

TEST(Float16, HasTheStandardValues) {
  EXPECT_EQ(static_cast<double>(float16_t::make_from_bits(1)), 0x1p-24);
  EXPECT_EQ(static_cast<float>(float16_t::make_from_bits(0x7bff)), 65504);
  EXPECT_EQ(float16_t(65519.99).to_bits(), 0x7bff);
  EXPECT_TRUE(float16_t(65520).is_infinity());
  EXPECT_TRUE(float16_t(1e-300).is_zero());
  EXPECT_TRUE(bfloat16_t(1e300).is_infinity());
  for (uint32_t bits = 0; bits <= 0x7f80; bits++) {
    ASSERT_EQ(static_cast<float>(bfloat16_t::make_from_bits(bits)), std::bit_cast<float>(bits << 16));
  }
}

TEST(Float16, FollowsIeeeArithmetic) {
  const float16_t nan(NAN);
  EXPECT_TRUE(nan.is_nan() && nan != nan && std::isnan(static_cast<float>(nan)));
  EXPECT_TRUE(float16_t::make_zero() == float16_t::make_negative_zero());
  EXPECT_EQ((float16_t(2048) + float16_t(1)).to_bits(), float16_t(2048).to_bits());
  EXPECT_EQ((float16_t(1) / float16_t(3)).to_bits(), 0x3555);
  EXPECT_EQ(static_cast<int>(-bfloat16_t(3) * bfloat16_t(2.5)), -7);
}

} // namespace
} // namespace sylvite
